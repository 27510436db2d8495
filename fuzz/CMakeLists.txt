# scripts/fuzz builds this folder with Clang, as a project of its own. The parsers are compiled
# again, for libFuzzer and the sanitizers, and all else comes from libtopos_whole in TOPOS_LIB_DIR.

cmake_minimum_required(VERSION 3.25)
if(NOT TARGET topos_io)
  project(topos_fuzz LANGUAGES CXX)
endif()
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(ZLIB REQUIRED)
find_library(TOPOS_MINIZIP minizip REQUIRED)

set(harness main.cpp mutators.cpp samples.cpp targets.cpp)

# The library's own build only checks that the harness still compiles.
if(TARGET topos_io)
  add_library(topos_fuzz OBJECT ${harness})
  topos_target(topos_fuzz)
  target_compile_options(topos_fuzz PRIVATE -O0)
  target_link_libraries(topos_fuzz
    PRIVATE topos::io fmt::fmt nlohmann_json::nlohmann_json onnx_proto ZLIB::ZLIB)
  return()
endif()

cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
include_directories(${root} ${root}/core/include ${root}/io/include)
add_compile_options(-w -ffp-contract=off -ffunction-sections)
link_directories(${TOPOS_LIB_DIR})
link_libraries(
  topos_whole gomp fmt::fmt nlohmann_json::nlohmann_json onnx_proto ${TOPOS_MINIZIP} ZLIB::ZLIB)

add_executable(topos_fuzz ${harness})
target_compile_options(topos_fuzz PRIVATE -O1)
# The library's objects hold the parsers too. The instrumented ones come first, and so are kept.
target_link_options(topos_fuzz PRIVATE
  -fsanitize=fuzzer,address,undefined LINKER:--gc-sections,--allow-multiple-definition)

# Adds the files that match some patterns, as one unit. All code is checked, but only the project's
# own counts as coverage.
function(instrument name level)
  list(TRANSFORM ARGN PREPEND ${root}/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  target_compile_options(${name} PRIVATE ${level} -g1
    -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
    -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/uncovered.txt)
  target_link_libraries(topos_fuzz PRIVATE ${name})
endfunction()

instrument(formats -O1 io/formats/*.cpp)
instrument(programs -O1 io/programs/*.cpp io/tracing/*.cpp)
instrument(operations -O0 core/ops/*.cpp)
instrument(constructs -O0 core/control/*.cpp)
instrument(verifier -O0 core/circuit/primitive.cpp core/program/verify.cpp)
instrument(models -O0 io/models/*.cpp)
instrument(onnx_reader -O0 io/onnx/*.cpp)
instrument(onnx_operators -O0 io/onnx/operators/*.cpp)
instrument(words -O0 cli/input_files.cpp cli/ports.cpp cli/shapes.cpp cli/workload.cpp
  core/domains/padic_scalar.cpp core/tensor/names.cpp)
