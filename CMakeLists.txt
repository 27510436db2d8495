cmake_minimum_required(VERSION 3.25)
project(topos VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Sparse and dense tensor programs with the same bits on CPU, CUDA and HIP")

include(cmake/Options.cmake)
include(cmake/Targets.cmake)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_library(topos_gpu)
add_library(topos::gpu ALIAS topos_gpu)
topos_target(topos_gpu)
target_link_libraries(topos_gpu PRIVATE fmt::fmt Threads::Threads)

add_subdirectory(core)
add_subdirectory(backends)
add_subdirectory(io)
if(TOPOS_CLI)
  add_subdirectory(cli)
endif()
include(cmake/Exports.cmake)
include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
endif()

if(TOPOS_EXAMPLES)
  add_subdirectory(examples)
endif()

topos_detect(build_tests TOPOS_TESTS PACKAGES GTest rapidcheck LIBRARIES gmp mpfr)
if(build_tests)
  include(cmake/Shards.cmake)
  enable_testing()
  add_subdirectory(tests)
  if(NOT TOPOS_SANITIZE)
    add_subdirectory(fuzz)
  endif()
endif()

# Ninja starts jobs in this order, so the benchmarks fill a core beside the tests' last long unit.
topos_detect(build_benchmarks TOPOS_BENCHMARKS PACKAGES benchmark)
if(build_benchmarks)
  add_subdirectory(bench)
endif()
