target_sources(topos_tests PRIVATE exchange_test.cpp)
if(TOPOS_CLI)
  target_sources(topos_tests PRIVATE agreement_test.cpp commands_test.cpp on_every_rank.cpp ranks_test.cpp)
endif()

if(TARGET topos_mpi)
  # The tests look for it beside themselves.
  set(mpirun ${PROJECT_BINARY_DIR}/bin/topos_test_mpirun)
  configure_file(mpirun ${mpirun} COPYONLY)

  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  add_executable(topos_test_own_mpi own_mpi.cpp)
  topos_target(topos_test_own_mpi)
  target_link_libraries(topos_test_own_mpi PRIVATE topos::gpu MPI::MPI_CXX)
  add_test(NAME own_mpi COMMAND ${mpirun} 2 $<TARGET_FILE:topos_test_own_mpi>)
endif()

if(TARGET train_fashion)
  add_test(NAME split_checkpoints_agree
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/split_checkpoints_agree $<TARGET_FILE:train_fashion>)
  set_tests_properties(split_checkpoints_agree PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()
