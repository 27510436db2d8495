find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(topos_cli
  arguments.cpp
  baseline.cpp
  bench.cpp
  check.cpp
  check_random.cpp
  chosen_jobs.cpp
  commands.cpp
  compile.cpp
  convert.cpp
  devices.cpp
  input_files.cpp
  job.cpp
  json.cpp
  junit.cpp
  main.cpp
  plan.cpp
  ports.cpp
  profile.cpp
  reference.cpp
  run.cpp
  shapes.cpp
  text.cpp
  timed_model.cpp
  trace.cpp
  workload.cpp)
topos_target(topos_cli)
set_target_properties(topos_cli PROPERTIES OUTPUT_NAME topos)
target_compile_definitions(topos_cli PRIVATE TOPOS_VERSION="${PROJECT_VERSION}")
target_link_libraries(topos_cli PRIVATE
  topos::io fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
