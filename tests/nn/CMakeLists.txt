target_sources(topos_tests PRIVATE
  checkpoint_test.cpp
  layers_test.cpp
  training_test.cpp)

if(TARGET train_fashion)
  add_test(NAME checkpoints_agree
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/checkpoints_agree $<TARGET_FILE:train_fashion>)
  set_tests_properties(checkpoints_agree PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endif()
