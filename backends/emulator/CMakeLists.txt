find_package(Boost 1.71 CONFIG REQUIRED COMPONENTS context)

topos_plugin(emulator
  compiler.cpp
  dense.cpp
  devices.cpp
  exchange.cpp
  fiber.cpp
  injection.cpp
  launches.cpp
  libraries.cpp
  link.cpp
  memory.cpp
  module.cpp
  plugin.cpp
  queue.cpp
  routines.cpp
  schedule.cpp
  scheduler.cpp
  state.cpp
  streams.cpp
  transfers.cpp
  ${PROJECT_SOURCE_DIR}/core/runtime/sweeper.cpp)
target_link_libraries(topos_emulator PRIVATE Boost::context)
target_compile_definitions(topos_emulator PRIVATE
  TOPOS_VERSION="${PROJECT_VERSION}"
  TOPOS_SANITIZE=$<BOOL:${TOPOS_SANITIZE}>)
