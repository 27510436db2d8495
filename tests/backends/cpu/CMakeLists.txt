target_sources(topos_tests PRIVATE accumulator_test.cpp)
