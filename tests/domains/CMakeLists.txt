target_sources(topos_tests PRIVATE
  padic_test.cpp
  sections_test.cpp)
target_link_libraries(topos_tests PRIVATE ${TOPOS_gmp_LIBRARY})

# Each checks its own answer.
foreach(example IN ITEMS padic_solve tiled_filter)
  if(TARGET ${example})
    topos_add_example(${example}_example ${example})
  endif()
endforeach()
