find_path(TOPOS_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS
     RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/kernels/*.hpp)
list(TRANSFORM kernel_files PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE kernel_paths)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${kernel_files}"
          -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_kernels.cmake
  DEPENDS embed_kernels.cmake ${kernel_paths}
  COMMENT "Embedding kernels/"
  VERBATIM)
add_custom_target(topos_kernel_files DEPENDS ${embedded})
add_dependencies(topos_gpu topos_kernel_files)

topos_sources(topos_gpu *.cpp)
target_sources(topos_gpu PRIVATE ${embedded})
target_link_libraries(topos_gpu PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(topos_gpu SYSTEM PRIVATE ${TOPOS_XXHASH_INCLUDE_DIR})

# Only this source differs between static and shared libraries. In a static one, it looks for the
# plug-ins from the executable's folder, and then where they are installed and built.
set(installed ${CMAKE_INSTALL_FULL_LIBDIR}/topos)
file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${installed})
if(BUILD_SHARED_LIBS)
  set(from_bin ../lib/topos)  # for topos_whole, whose programs run in the build tree
endif()
set(definitions
  TOPOS_STATIC
  TOPOS_PLUGINS_FROM_BIN="${from_bin}"
  TOPOS_PLUGINS_INSTALLED="${installed}"
  TOPOS_PLUGINS_BUILT="${PROJECT_BINARY_DIR}/lib/topos")
set_property(SOURCE loader.cpp TARGET_DIRECTORY topos_gpu PROPERTY COMPILE_DEFINITIONS
  "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,STATIC_LIBRARY>:${definitions}>")

# Adds the plug-in libtopos_<kind>.so, as the target topos_<kind>. Whatever links the library
# builds its plug-ins too.
function(topos_plugin kind)
  set(target topos_${kind})
  add_library(${target} MODULE ${ARGN})
  topos_target(${target})
  target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
  # Only the entry points are exported, so that two vendors' templates of one name never merge.
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/topos
    INSTALL_RPATH "$ORIGIN/.."
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(topos_gpu ${target})
  # These two link their vendor's library; see cmake/Packages.cmake.
  set(component main)
  if(kind MATCHES "^(hip|mpi)$")
    set(component ${kind})
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/topos COMPONENT ${component})
endfunction()

# Adds the CUDA or HIP plug-in: vendor/, the calling folder's sources, and its file SORT, which the
# vendor's compiler builds. The libraries that load on first use are sought in LIBRARY_DIRECTORY too.
# Of LINKS, the library that joins cards, it needs only the header.
function(topos_vendor_plugin kind)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SORT;LIBRARY_DIRECTORY;LINKS;LINKS_HEADER"
    "SORT_OPTIONS")
  set(object ${CMAKE_CURRENT_BINARY_DIR}/sort.o)
  topos_vendor_object(${object} ${kind} ${arg_SORT} -std=c++17 -O3 ${arg_SORT_OPTIONS})
  topos_plugin(${kind} ${object})
  topos_sources(topos_${kind} *.cpp ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/vendor/*.cpp)
  target_include_directories(topos_${kind} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  if(NOT arg_LIBRARY_DIRECTORY IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    set_property(TARGET topos_${kind} APPEND PROPERTY INSTALL_RPATH ${arg_LIBRARY_DIRECTORY})
  endif()

  set(option TOPOS_${arg_LINKS})
  set(${option} AUTO CACHE STRING "Link cards with ${arg_LINKS}: AUTO, ON or OFF")
  find_path(${option}_INCLUDE_DIR ${arg_LINKS_HEADER} HINTS ${arg_LIBRARY_DIRECTORY}/../include)
  if(${option} AND ${option}_INCLUDE_DIR)
    target_include_directories(topos_${kind} SYSTEM PRIVATE ${${option}_INCLUDE_DIR})
    target_compile_definitions(topos_${kind} PRIVATE TOPOS_LINKS_HEADER=<${arg_LINKS_HEADER}>)
  elseif(${option} STREQUAL "AUTO")
    message(STATUS "${option}: left out, for want of ${arg_LINKS_HEADER}")
  elseif(${option})
    message(FATAL_ERROR "${option} is ${${option}}, but ${arg_LINKS_HEADER} was not found")
  endif()
endfunction()
