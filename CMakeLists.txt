cmake_minimum_required(VERSION 3.25)
project(topos VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Sparse and dense tensor programs with the same bits on CPU, CUDA and HIP")

option(BUILD_SHARED_LIBS "Build shared libraries" ON)
option(TOPOS_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TOPOS_WERROR "Treat compiler warnings as errors" OFF)
option(TOPOS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Targets.cmake)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_library(topos_gpu)
add_library(topos::gpu ALIAS topos_gpu)
topos_target(topos_gpu)
target_link_libraries(topos_gpu PRIVATE fmt::fmt Threads::Threads)

add_subdirectory(core)

if(TOPOS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
