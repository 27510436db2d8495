target_sources(topos_tests PRIVATE
  check_grads_test.cpp
  devices_test.cpp
  donation_test.cpp
  extremes_test.cpp
  functions_test.cpp
  jax_test.cpp
  primitives_test.cpp
  sweep.cpp
  sweep_test.cpp)

if(TARGET transforms)
  topos_add_example(transforms_example transforms)
endif()

# The compiler's first error must match <message>.
function(topos_add_misuse mistake message)
  add_test(NAME misuse.${mistake}
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -Wfatal-errors -D${mistake}
                   -I${PROJECT_SOURCE_DIR}/core/include ${CMAKE_CURRENT_SOURCE_DIR}/misuse.cpp)
  set_tests_properties(misuse.${mistake} PROPERTIES PASS_REGULAR_EXPRESSION "error: [^\n]*${message}")
endfunction()

topos_add_misuse(MISSPELT_FIELD "bias")
topos_add_misuse(MISSING_FIELD "must list every data member")
topos_add_misuse(MISSPELT_RESULT "no member named .*bias")
topos_add_misuse(NOT_A_TREE "not a tree: use Tensor")
