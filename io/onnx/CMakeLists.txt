find_package(Boost 1.71 CONFIG REQUIRED)

add_library(topos_onnx OBJECT)
topos_sources(topos_onnx *.cpp operators/*.cpp)
topos_target(topos_onnx)
target_include_directories(topos_onnx PRIVATE ../include)
target_link_libraries(topos_onnx PRIVATE topos::gpu Boost::headers fmt::fmt onnx_proto)
# This code only reads and traces, so it is not worth the time that full optimisation takes.
target_compile_options(topos_onnx PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

target_sources(topos_io PRIVATE $<TARGET_OBJECTS:topos_onnx>)
