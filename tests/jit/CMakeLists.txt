target_sources(topos_tests PRIVATE
  captures_test.cpp
  common_bodies_test.cpp
  common_work_test.cpp
  eager_test.cpp
  function_objects_test.cpp
  plain_call_test.cpp
  sparse_arguments_test.cpp)
