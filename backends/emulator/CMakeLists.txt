find_package(Boost 1.71 CONFIG REQUIRED COMPONENTS context)

topos_plugin(emulator
  compiler.cpp
  dense.cpp
  devices.cpp
  fiber.cpp
  memory.cpp
  module.cpp
  plugin.cpp
  queue.cpp
  routines.cpp
  schedule.cpp
  scheduler.cpp)
target_link_libraries(topos_emulator PRIVATE Boost::context)
target_compile_definitions(topos_emulator PRIVATE
  TOPOS_VERSION="${PROJECT_VERSION}"
  TOPOS_SANITIZE=$<BOOL:${TOPOS_SANITIZE}>)
