find_package(nlohmann_json REQUIRED)

target_sources(topos_tests PRIVATE
  bench_test.cpp
  cache_test.cpp
  challenge_test.cpp
  command.cpp
  commands_test.cpp
  compile_test.cpp
  convert_test.cpp
  errors_test.cpp
  inputs_test.cpp
  random_test.cpp
  verdicts_test.cpp)
target_link_libraries(topos_tests PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(topos_tests topos_cli)
