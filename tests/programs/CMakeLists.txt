target_sources(topos_tests PRIVATE
  conformance_test.cpp
  files_test.cpp
  interruption_test.cpp
  length_test.cpp
  refusals_test.cpp
  released_test.cpp
  samples.cpp
  seals_test.cpp
  stablehlo_test.cpp
  verify_test.cpp
  witnesses_test.cpp)
target_include_directories(topos_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Sets <result> to a file's bytes, as the elements of a C++ list.
function(topos_listed_bytes result file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  set(${result} "${bytes}" PARENT_SCOPE)
endfunction()

# The files of each format version and release are compiled in, so that the tests need no source
# tree.
topos_listed_bytes(bytes version1.topos)
file(CONFIGURE OUTPUT version1.inc CONTENT "${bytes}\n")

file(GLOB released release_0.1/*)
set(entries "")
foreach(file IN LISTS released)
  topos_listed_bytes(bytes ${file})
  cmake_path(GET file FILENAME name)
  string(APPEND entries "{\"${name}\", {${bytes}}},\n")
endforeach()
file(CONFIGURE OUTPUT release_0.1.inc CONTENT "${entries}")

# So is the number of primitives that the sources define, which the catalog must reach.
file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/core/*.cpp)
set(primitives 0)
foreach(source IN LISTS sources)
  file(READ ${source} text)
  string(REGEX MATCHALL "\nconstexpr (detail::)?Primitive [a-z:]*k[A-Z]" definitions "${text}")
  list(LENGTH definitions count)
  math(EXPR primitives "${primitives} + ${count}")
endforeach()
file(CONFIGURE OUTPUT primitives_defined.inc CONTENT "${primitives}\n")

get_target_property(library_type topos_gpu TYPE)
if(TOPOS_EXAMPLES AND library_type STREQUAL SHARED_LIBRARY)
  add_library(topos_resave MODULE resave.cpp)
  topos_target(topos_resave)
  target_compile_options(topos_resave PRIVATE -O0)
  target_link_libraries(topos_resave PRIVATE topos::io ${CMAKE_DL_LIBS})
  add_test(NAME examples_survive
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples_survive $<TARGET_FILE:topos_resave>
                   $<TARGET_FILE_DIR:first_steps>)
endif()
