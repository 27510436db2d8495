target_sources(topos_tests PRIVATE
  collectives_test.cpp
  kinds_test.cpp
  placement_test.cpp
  programs_test.cpp
  random_test.cpp
  sparse_test.cpp)

# It checks its own answer.
if(TARGET split_layers)
  add_test(NAME split_layers_example COMMAND split_layers)
endif()
