find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(ZLIB REQUIRED)
find_library(TOPOS_MINIZIP minizip REQUIRED)

add_library(topos_io)
topos_sources(topos_io
  conformance/*.cpp formats/*.cpp models/*.cpp programs/*.cpp stablehlo/*.cpp tracing/*.cpp)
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
