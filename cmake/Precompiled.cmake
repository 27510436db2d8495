# Precompiles the system's headers for the examples and the tests, which saves a second or two in
# each unit. The libraries do without, so that other builds can take their objects from ccache.

# topos_precompile(<target> <group> [<header>...])
#
# The targets of a group share the standard library's usual headers, and those given, so they must
# have the same options. A header of the project would tie the result to one checkout.
function(topos_precompile target group)
  if(NOT TOPOS_UNITY OR TOPOS_SANITIZE OR TOPOS_SANITIZE_THREADS)
    return()
  endif()
  # The group waits for the headers' owner, so that links nothing.
  set(owner topos_${group}_headers)
  if(NOT TARGET ${owner})
    file(CONFIGURE OUTPUT ${owner}.cpp CONTENT "")
    add_library(${owner} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${owner}.cpp)
    foreach(property IN ITEMS COMPILE_DEFINITIONS COMPILE_FEATURES COMPILE_OPTIONS INCLUDE_DIRECTORIES)
      set_property(TARGET ${owner} PROPERTY ${property} $<TARGET_PROPERTY:${target},${property}>)
    endforeach()
    set(headers algorithm array chrono cmath filesystem functional iostream map memory numeric
      optional random ranges span string tuple variant vector ${ARGN})
    list(TRANSFORM headers REPLACE ".+" "<\\0>")
    target_precompile_headers(${owner} PRIVATE ${headers})
  endif()
  # CMake would give a library -fPIC and a program -fPIE, and the two could not share headers.
  set_target_properties(${owner} ${target} PROPERTIES
    CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE OFF)
  target_precompile_headers(${target} REUSE_FROM ${owner})
endfunction()
