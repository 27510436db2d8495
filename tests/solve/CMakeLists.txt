target_sources(topos_tests PRIVATE
  answers_test.cpp
  scipy_test.cpp
  solve_test.cpp)

# Each checks its own answer.
foreach(example IN ITEMS fit_ode life_scan poisson)
  if(TARGET ${example})
    add_test(NAME ${example}_example COMMAND ${example})
  endif()
endforeach()
