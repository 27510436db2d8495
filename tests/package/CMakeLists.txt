# A user's project. `run` copies it and the examples out of the checkout, and builds it there.

cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

if(DEFINED REPOSITORY)
  include(FetchContent)
  # `run` chooses the folders so that ccache has the objects. Cloning removes the inner one.
  FetchContent_Declare(topos GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT}
                       SOURCE_DIR ${CLONE} BINARY_DIR ${OBJECTS}
                       PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory ${OBJECTS})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${LAUNCHER})
  FetchContent_MakeAvailable(topos)
  unset(CMAKE_CXX_COMPILER_LAUNCHER)
else()
  find_package(topos 0.1 REQUIRED)
endif()

add_executable(first_steps first_steps.cpp)
target_link_libraries(first_steps PRIVATE topos::gpu)

add_executable(sparse_network sparse_network.cpp)
target_link_libraries(sparse_network PRIVATE topos::io)
