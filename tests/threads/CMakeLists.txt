# A program of its own: it replaces one of OpenMP's functions, and is all that ThreadSanitizer needs.
topos_test_program(topos_thread_tests
  fork_test.cpp
  kernels_test.cpp
  rising_limit_test.cpp
  shared_sites_test.cpp
  sharing_test.cpp)
target_link_libraries(topos_thread_tests PRIVATE ${CMAKE_DL_LIBS})

# topos_add_thread_test(<name> <filter> [<variable=value>...])
function(topos_add_thread_test name filter)
  add_test(NAME threads.${name}
    COMMAND topos_thread_tests --gtest_filter=${filter} --gtest_also_run_disabled_tests)
  set_tests_properties(threads.${name} PROPERTIES
    TIMEOUT 900 FAIL_REGULAR_EXPRESSION "Running 0 tests" ENVIRONMENT "TOPOS_VERIFY=0;${ARGN}")
endfunction()

topos_add_thread_test(kernels "*ParallelKernels.*")
topos_add_thread_test(sites "SharedSites.*")
topos_add_thread_test(sharing "Sharing.*:RisingLimit.*")
topos_add_thread_test(passive "Sharing.*" OMP_WAIT_POLICY=passive)
topos_add_thread_test(bound "Sharing.*" OMP_PROC_BIND=true)
if(TOPOS_SANITIZE_THREADS)
  topos_add_thread_test(planted_race "*PlantedRace.*")
  set_tests_properties(threads.planted_race PROPERTIES
    PASS_REGULAR_EXPRESSION "SUMMARY: ThreadSanitizer: data race")
elseif(TOPOS_SANITIZE)
  # A sanitizer's own allocator may be locked in a child of a process with busy threads.
  topos_add_thread_test(fork "Fork.*-*Busy*")
else()
  topos_add_thread_test(fork "Fork.*")
endif()
