target_sources(topos_tests PRIVATE
  checkpoint_test.cpp
  layers_test.cpp
  training_test.cpp)
