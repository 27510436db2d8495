find_package(Boost 1.71 CONFIG REQUIRED)

add_library(topos_onnx OBJECT
  define.cpp
  dtypes.cpp
  external.cpp
  functions.cpp
  inline.cpp
  interpreter.cpp
  narrow.cpp
  narrow_values.cpp
  needs.cpp
  operators/activations.cpp
  operators/attributes.cpp
  operators/call.cpp
  operators/control.cpp
  operators/elementwise.cpp
  operators/generators.cpp
  operators/indexing.cpp
  operators/layout.cpp
  operators/losses.cpp
  operators/normalization.cpp
  operators/products.cpp
  operators/recurrent.cpp
  operators/reductions.cpp
  operators/resize.cpp
  operators/sequences.cpp
  operators/support.cpp
  operators/table.cpp
  operators/windows.cpp
  order.cpp
  read.cpp
  sparse_weights.cpp)
topos_target(topos_onnx)
target_include_directories(topos_onnx PRIVATE ../include)
target_link_libraries(topos_onnx PRIVATE topos::gpu Boost::headers fmt::fmt onnx_proto)
# This code only reads and traces, so it is not worth the time that full optimisation takes.
target_compile_options(topos_onnx PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

target_sources(topos_io PRIVATE $<TARGET_OBJECTS:topos_onnx>)
