target_sources(topos_tests PRIVATE
  builder_test.cpp
  compiler_test.cpp
  derivatives_test.cpp
  executors_test.cpp
  random_circuit.cpp
  random_recipes_test.cpp
  recipes_test.cpp)

# Each example fails unless it agrees with its plain code.
if(TARGET circuit_sha256)
  foreach(example IN ITEMS life store threshold utf8)
    topos_add_example(circuit_${example} circuit_${example})
  endforeach()
  # The digest of "abc" is an example in FIPS 180.
  topos_add_example(circuit_sha256 circuit_sha256 abc)
  set_tests_properties(circuit_sha256 PROPERTIES PASS_REGULAR_EXPRESSION
    "^ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\n$")
endif()
