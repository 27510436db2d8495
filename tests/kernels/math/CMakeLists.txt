find_library(TOPOS_MPFR mpfr REQUIRED)
target_link_libraries(topos_tests PRIVATE ${TOPOS_MPFR})

target_sources(topos_tests PRIVATE
  arithmetic_test.cpp
  cast_test.cpp
  logic_test.cpp
  transcendental_test.cpp)
