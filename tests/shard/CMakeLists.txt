target_sources(topos_tests PRIVATE
  collectives_test.cpp
  kinds_test.cpp
  placement_test.cpp
  programs_test.cpp
  random_test.cpp
  sparse_test.cpp)

# It checks its own answer.
if(TARGET split_layers)
  topos_add_example(split_layers_example split_layers)
endif()
