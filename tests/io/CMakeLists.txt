find_package(ZLIB REQUIRED)

target_sources(topos_tests PRIVATE
  binary_formats_test.cpp
  delimited_test.cpp
  float_mode_test.cpp
  generators_test.cpp
  model_test.cpp
  npz_test.cpp
  real_matrices_test.cpp
  sources_test.cpp
  text_formats_test.cpp)
target_include_directories(topos_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(topos_tests PRIVATE ZLIB::ZLIB)

# NumPy's and SciPy's own archives are compiled in, so that the tests need no source tree.
file(GLOB archives CONFIGURE_DEPENDS npz/*.npz)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archives})
set(table "")
foreach(archive IN LISTS archives)
  cmake_path(GET archive STEM name)
  file(READ ${archive} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND table "{\"${name}\", \"${bytes}\"sv},\n")
endforeach()
file(CONFIGURE OUTPUT npz_archives.inc CONTENT "${table}")
