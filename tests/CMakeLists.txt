find_package(GTest REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# One binary holds every test; each folder adds its sources to it.
add_executable(topos_tests support/data.cpp support/devices.cpp)
topos_target(topos_tests)
target_link_libraries(topos_tests PRIVATE topos::gpu fmt::fmt OpenMP::OpenMP_CXX GTest::gmock GTest::gtest_main)
# Test code is not worth optimising, and compiles in half the time without.
target_compile_options(topos_tests PRIVATE -O0)

add_subdirectory(backends)
if(TOPOS_CLI)
  add_subdirectory(cli)
endif()
add_subdirectory(core)
add_subdirectory(devices)
add_subdirectory(io)
add_subdirectory(kernels)
add_subdirectory(nn)
add_subdirectory(onnx)
add_subdirectory(transforms)

topos_add_shards(all SHARDS 8)
topos_add_shards(emu32 SHARDS 2 FILTER "Api*" ENVIRONMENT TOPOS_DEVICE=emu32)
