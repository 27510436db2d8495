target_sources(topos_tests PRIVATE
  chain_test.cpp
  failure_test.cpp
  fault_test.cpp
  kernel_test.cpp
  offline_test.cpp
  pattern_test.cpp
  process_test.cpp
  runtime_test.cpp
  samples.cpp
  sharing_test.cpp
  support.cpp
  vendor_test.cpp
  watch_test.cpp)

foreach(vendor IN ITEMS cuda hip)
  if(TARGET existing_program_${vendor})
    topos_add_example(existing_program_${vendor} existing_program_${vendor})
    set_tests_properties(existing_program_${vendor} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endforeach()
