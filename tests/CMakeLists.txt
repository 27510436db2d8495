find_package(GTest REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/environment.cmake)
if(TOPOS_SANITIZE)
  # The emulator's kernels must be instrumented for the sanitizers' runtime that this build links.
  set(chosen_compiler ${CMAKE_CURRENT_BINARY_DIR}/emulator_compiler.cmake)
  file(CONFIGURE OUTPUT ${chosen_compiler} @ONLY
    CONTENT [[set(ENV{TOPOS_EMULATOR_CXX} "@CMAKE_CXX_COMPILER@")]])
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${chosen_compiler})
endif()

function(topos_test_target target)
  topos_target(${target})
  target_link_libraries(${target} PRIVATE topos_whole fmt::fmt OpenMP::OpenMP_CXX GTest::gmock)
  # Test code is not worth optimising, and compiles in half the time without. GCC saves more if it
  # emits no std::move and the like.
  target_compile_options(${target} PRIVATE
    -O0 $<$<CXX_COMPILER_ID:GNU>:-ffold-simple-inlines> ${TOPOS_LATE_COLLECTION})
  topos_precompile(${target} tests fmt/format.h gmock/gmock.h)
endfunction()

add_library(topos_device_fixture OBJECT support/devices.cpp)
topos_test_target(topos_device_fixture)

function(topos_test_program target)
  add_executable(${target} ${ARGN})
  topos_test_target(${target})
  target_link_libraries(${target} PRIVATE topos_device_fixture GTest::gtest_main)
endfunction()

# One binary holds every test; each folder adds its sources to it.
topos_test_program(topos_tests support/data.cpp)

# topos_add_example(<name> <program> <argument>...) runs an example as a user does, unverified.
function(topos_add_example name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT TOPOS_VERIFY=0)
endfunction()

add_subdirectory(backends)
add_subdirectory(circuits)
if(TOPOS_CLI)
  add_subdirectory(cli)
endif()
add_subdirectory(control)
add_subdirectory(core)
add_subdirectory(devices)
add_subdirectory(domains)
add_subdirectory(io)
add_subdirectory(jit)
add_subdirectory(kernels)
add_subdirectory(nn)
add_subdirectory(onnx)
add_subdirectory(programs)
add_subdirectory(solve)
add_subdirectory(shard)
add_subdirectory(threads)
add_subdirectory(transforms)
add_subdirectory(transport)

topos_add_shards(most SHARDS 8 FILTER "-*/emu64")
topos_add_shards(emu64 SHARDS 4 FILTER "*/emu64")
topos_add_shards(emu32 SHARDS 2 FILTER "Api*" ENVIRONMENT TOPOS_DEVICE=emu32)
# The cases of jit/ and of the verifier, again without verification.
string(JOIN : unverified CommonWork.* EagerCalls.* SparseArgumentTraces.* Verifier.*
  */Captures.* */PlainCall.* */SparseArguments.*)
topos_add_shards(unverified SHARDS 1 FILTER "${unverified}-*/emu64" ENVIRONMENT TOPOS_VERIFY=0)
