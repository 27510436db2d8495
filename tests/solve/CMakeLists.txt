target_sources(topos_tests PRIVATE
  answers_test.cpp
  scipy_test.cpp
  solve_test.cpp)

# Each checks its own answer.
foreach(example IN ITEMS fit_ode life_scan poisson)
  if(TARGET ${example})
    topos_add_example(${example}_example ${example})
  endif()
endforeach()
