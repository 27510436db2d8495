target_sources(topos_tests PRIVATE
  jit_test.cpp
  ops_test.cpp
  plan_test.cpp
  shape_test.cpp
  tensor_test.cpp)
