target_sources(topos_tests PRIVATE
  shape_test.cpp)
