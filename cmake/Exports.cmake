# The shared libraries export the names in exports/, which scripts/lib/exports.py keeps, and nothing
# else. The private ones, which libtopos_io and the command need, carry the whole version, so that
# the loader refuses to mix releases.

get_target_property(library_type topos_gpu TYPE)
# Instrumented code also refers to the type information of internal classes.
if(library_type STREQUAL "STATIC_LIBRARY" OR TOPOS_SANITIZE)
  add_library(topos_whole ALIAS topos_io)
  return()
endif()

# Sets <result> to the patterns that match each listed name, with any parameters.
function(topos_export_patterns result kind)
  set(file ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports/${kind}.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(STRINGS ${file} names)
  set(patterns "")
  foreach(name IN LISTS names)
    string(REGEX REPLACE "[ ~]" "?" name "${name}")
    if(name MATCHES "::operator$")
      string(APPEND patterns "    ${name}*;\n")
    else()
      # A variable is its name alone, and a function goes on with a bracket. A bare name would be an
      # error in the library that lacks it, so its first letter is a pattern too.
      string(REGEX REPLACE "^(.)(.*)$" "[\\1]\\2" bare "${name}")
      string(APPEND patterns "    ${bare}; ${name}[!0-Z_a-z]*;\n")
    endif()
  endforeach()
  set(${result} "${patterns}" PARENT_SCOPE)
endfunction()

topos_export_patterns(public public)
topos_export_patterns(private private)
set(script ${PROJECT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${script} @ONLY CONTENT [[
TOPOS_@PROJECT_VERSION_MAJOR@.@PROJECT_VERSION_MINOR@ {
  global: extern "C++" {
@public@  };
  local: *;
};
TOPOS_PRIVATE_@PROJECT_VERSION@ {
  global: extern "C++" {
@private@  };
};
]])
foreach(library IN ITEMS topos_gpu topos_io)
  target_link_options(${library} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS ${script})
endforeach()

# The linker keeps the first copy of an inline function. One that ThreadSanitizer does not watch
# would hide races, and the counts of shared pointers that rule others out.
set(first_objects "")
if(TOPOS_SANITIZE_THREADS)
  list(TRANSFORM TOPOS_FOLDERS_UNDER_THREAD_SANITIZER REPLACE / _ OUTPUT_VARIABLE groups)
  list(JOIN groups | groups)
  set(first_objects "$<FILTER:$<TARGET_OBJECTS:topos_gpu>,INCLUDE,unity_(${groups})_cxx|/simd_>")
endif()

# The same objects with every name exported, for tests, benchmarks and fuzzers. It is not installed.
add_library(topos_whole SHARED EXCLUDE_FROM_ALL ${first_objects}
  $<TARGET_OBJECTS:topos_gpu> $<TARGET_OBJECTS:topos_io> $<TARGET_OBJECTS:topos_onnx>)
topos_target(topos_whole)
# Its own calls are direct, as in the installed libraries, so that benchmarks time what users get.
target_link_options(topos_whole PRIVATE LINKER:-Bsymbolic-functions)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(topos_whole
  PRIVATE fmt::fmt onnx_proto OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS}
          ${TOPOS_MINIZIP} ZLIB::ZLIB)
foreach(library IN ITEMS topos_gpu topos_io)
  target_include_directories(topos_whole INTERFACE
    $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
  add_dependencies(topos_whole ${library})
endforeach()
