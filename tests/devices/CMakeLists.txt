target_sources(topos_tests PRIVATE
  chain_test.cpp
  dense_test.cpp
  elementwise_test.cpp
  indexing_test.cpp
  order_test.cpp
  patterns_test.cpp
  sparse_ops_test.cpp
  sparse_test.cpp
  windows_test.cpp)
