target_sources(topos_tests PRIVATE
  calls_test.cpp
  control_test.cpp
  edges_test.cpp
  files_test.cpp
  functions_test.cpp
  gradients_test.cpp
  models_test.cpp
  narrow_test.cpp
  node_test.cpp
  sweep_test.cpp
  wiring_test.cpp)
if(TOPOS_CLI)
  target_sources(topos_tests PRIVATE command_test.cpp)
endif()
if(TOPOS_CLI AND TARGET classify_image)
  target_sources(topos_tests PRIVATE classify_test.cpp)
  target_link_libraries(topos_tests PRIVATE ${TOPOS_stb_LIBRARY})
  add_dependencies(topos_tests classify_image)
endif()

# The manual's list of operators is compiled in, so that the tests need no source tree.
set(manual ${PROJECT_SOURCE_DIR}/docs/onnx.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} text)
string(REGEX MATCH "## Operators\n[^#]*" section "${text}")
string(REGEX MATCHALL "`[A-Z][A-Za-z0-9]*`" names "${section}")
list(JOIN names ", " names)
string(REPLACE "`" "\"" names "${names}")
file(CONFIGURE OUTPUT documented_operators.inc CONTENT "${names}\n")
target_include_directories(topos_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
