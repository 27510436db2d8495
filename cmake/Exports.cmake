# The shared libraries export what TOPOS_API marks, and nothing else. Tests and fuzzers reach the
# other names through topos_whole.

# Without DEFINE_SYMBOL, shared and static libraries compile alike, and ccache serves both.
set(parts topos_gpu topos_io topos_onnx)
set_target_properties(${parts} PROPERTIES VISIBILITY_INLINES_HIDDEN ON DEFINE_SYMBOL "")
# Instrumented code also refers to the type information of internal classes, so it exports those.
if(NOT TOPOS_SANITIZE)
  set_target_properties(${parts} PROPERTIES CXX_VISIBILITY_PRESET hidden)
endif()
if(NOT BUILD_SHARED_LIBS OR TOPOS_SANITIZE)
  add_library(topos_whole ALIAS topos_io)
  return()
endif()

set(script ${PROJECT_BINARY_DIR}/exports.map)
configure_file(cmake/exports.map.in ${script} @ONLY)
foreach(library IN ITEMS topos_gpu topos_io)
  target_link_options(${library} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS ${script})
endforeach()

# A static library of the same objects. Only the loader differs, since it has no shared library to
# look beside. It is not installed.
add_library(topos_whole STATIC EXCLUDE_FROM_ALL
  "$<FILTER:$<TARGET_OBJECTS:topos_gpu>,EXCLUDE,/driver/loader[.]cpp>"
  $<TARGET_OBJECTS:topos_io> $<TARGET_OBJECTS:topos_onnx> backends/gpu/driver/loader.cpp)
topos_target(topos_whole)

# The linker keeps the first copy of an inline function, and link options precede a program's own
# objects. A test's copy is not optimised. One that ThreadSanitizer does not watch would hide races,
# and the counts of shared pointers that rule others out.
set(first LINKER:--whole-archive,$<TARGET_FILE:topos_whole>,--no-whole-archive)
if(TOPOS_SANITIZE_THREADS)
  list(TRANSFORM TOPOS_FOLDERS_UNDER_THREAD_SANITIZER REPLACE / _ OUTPUT_VARIABLE groups)
  list(JOIN groups | groups)
  set(first "$<FILTER:$<TARGET_OBJECTS:topos_gpu>,INCLUDE,unity_(${groups})_cxx|/simd_>")
endif()
target_link_options(topos_whole INTERFACE ${first})

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(topos_whole
  PRIVATE fmt::fmt onnx_proto OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS}
          ${TOPOS_MINIZIP} ZLIB::ZLIB)
foreach(library IN ITEMS topos_gpu topos_io)
  target_include_directories(topos_whole PUBLIC
    $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
  add_dependencies(topos_whole ${library})
endforeach()
