find_package(nlohmann_json REQUIRED)

target_sources(topos_tests PRIVATE
  challenge_test.cpp
  command.cpp
  commands_test.cpp
  errors_test.cpp)
target_link_libraries(topos_tests PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(topos_tests topos_cli)
