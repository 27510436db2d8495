target_link_libraries(topos_tests PRIVATE ${TOPOS_mpfr_LIBRARY})

target_sources(topos_tests PRIVATE
  arithmetic_test.cpp
  cast_test.cpp
  logic_test.cpp
  transcendental_test.cpp)
