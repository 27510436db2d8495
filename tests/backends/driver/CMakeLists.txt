target_sources(topos_tests PRIVATE
  contract_test.cpp
  emulator_test.cpp)
