target_sources(topos_tests PRIVATE
  compilers_test.cpp
  contract_test.cpp
  emulator_test.cpp
  loading_test.cpp
  vendors_test.cpp)
