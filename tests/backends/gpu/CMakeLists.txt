target_sources(topos_tests PRIVATE
  chain_test.cpp
  fault_test.cpp
  kernel_test.cpp
  runtime_test.cpp
  samples.cpp
  support.cpp
  vendor_test.cpp)
