find_package(Boost 1.71 CONFIG REQUIRED COMPONENTS context)

topos_plugin(emulator ${PROJECT_SOURCE_DIR}/core/runtime/sweeper.cpp)
topos_sources(topos_emulator *.cpp)
target_link_libraries(topos_emulator PRIVATE Boost::context)
target_compile_definitions(topos_emulator PRIVATE
  TOPOS_VERSION="${PROJECT_VERSION}"
  TOPOS_SANITIZE=$<BOOL:${TOPOS_SANITIZE}>)
