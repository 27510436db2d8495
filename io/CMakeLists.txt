find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

add_library(topos_io
  formats/binary.cpp
  formats/checkpoint.cpp
  formats/file.cpp
  formats/formats.cpp
  formats/lines.cpp
  formats/matrix_market.cpp
  formats/npy.cpp
  formats/safetensors.cpp
  formats/text_matrix.cpp
  formats/tsv.cpp
  models/layer_folder.cpp
  models/load_model.cpp
  models/model.cpp
  models/radixnet.cpp
  models/random_network.cpp
  models/records.cpp)
add_subdirectory(onnx)
add_library(topos::io ALIAS topos_io)
topos_target(topos_io)
target_include_directories(topos_io PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(topos_io
  PUBLIC topos::gpu
  PRIVATE fmt::fmt onnx_proto OpenMP::OpenMP_CXX $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
