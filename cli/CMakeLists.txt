find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(topos_cli)
topos_sources(topos_cli *.cpp)
topos_target(topos_cli)
set_target_properties(topos_cli PROPERTIES OUTPUT_NAME topos)
target_compile_definitions(topos_cli PRIVATE TOPOS_VERSION="${PROJECT_VERSION}")
target_link_libraries(topos_cli PRIVATE
  topos::io fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
