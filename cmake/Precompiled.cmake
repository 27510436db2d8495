# Precompiles the system's headers for the examples and the tests, which saves a second or two in
# each unit. The libraries do without, so that other builds can take their objects from ccache.

# topos_precompile(<target> <group> [<header>...])
#
# The first target of a group compiles the standard library's usual headers, and those given. The
# others reuse them, so all must have the same options. A header of the project would tie the result
# to one checkout.
function(topos_precompile target group)
  if(NOT TOPOS_UNITY OR TOPOS_SANITIZE OR TOPOS_SANITIZE_THREADS)
    return()
  endif()
  get_property(first GLOBAL PROPERTY TOPOS_PRECOMPILED_${group})
  if(first)
    target_precompile_headers(${target} REUSE_FROM ${first})
  else()
    set(headers algorithm array chrono cmath filesystem functional iostream map memory numeric
      optional random ranges span string tuple variant vector ${ARGN})
    list(TRANSFORM headers REPLACE ".+" "<\\0>")
    target_precompile_headers(${target} PRIVATE ${headers})
    set_property(GLOBAL PROPERTY TOPOS_PRECOMPILED_${group} ${target})
  endif()
endfunction()
