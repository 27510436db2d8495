target_sources(topos_tests PRIVATE
  compare_test.cpp
  indexing_test.cpp
  jit_test.cpp
  ops_test.cpp
  plan_test.cpp
  sanitizers_test.cpp
  shape_test.cpp
  statistics_test.cpp
  structure_test.cpp
  tensor_test.cpp)
