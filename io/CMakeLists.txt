find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(ZLIB REQUIRED)
find_library(TOPOS_MINIZIP minizip REQUIRED)

add_library(topos_io
  conformance/array_moves.cpp
  conformance/conformance.cpp
  conformance/construct_moves.cpp
  conformance/elementwise_moves.cpp
  conformance/generator.cpp
  conformance/layer_moves.cpp
  conformance/passing.cpp
  conformance/saved_results.cpp
  conformance/shrink.cpp
  conformance/witness_model.cpp
  formats/binary.cpp
  formats/checkpoint.cpp
  formats/delimited.cpp
  formats/table.cpp
  formats/file.cpp
  formats/foreign.cpp
  formats/formats.cpp
  formats/headings.cpp
  formats/input_file.cpp
  formats/lines.cpp
  formats/matrix.cpp
  formats/matrix_market.cpp
  formats/npy.cpp
  formats/npz.cpp
  formats/on_host.cpp
  formats/output_file.cpp
  formats/safetensors.cpp
  formats/safetensors_index.cpp
  formats/sealed.cpp
  formats/text.cpp
  formats/zip.cpp
  models/layer_files.cpp
  models/layer_folder.cpp
  models/load_model.cpp
  models/model.cpp
  models/radixnet.cpp
  models/random_network.cpp
  models/records.cpp
  programs/container.cpp
  programs/named_program.cpp
  programs/operations.cpp
  programs/read.cpp
  programs/replay.cpp
  programs/stored.cpp
  programs/write.cpp
  stablehlo/batch_norm.cpp
  stablehlo/elementwise.cpp
  stablehlo/equations.cpp
  stablehlo/module.cpp
  stablehlo/ops.cpp
  stablehlo/program.cpp
  stablehlo/windows.cpp)
add_subdirectory(onnx)
add_library(topos::io ALIAS topos_io)
topos_target(topos_io)
target_include_directories(topos_io PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(topos_io
  PUBLIC topos::gpu
  PRIVATE fmt::fmt onnx_proto ${TOPOS_MINIZIP} ZLIB::ZLIB
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
