target_include_directories(topos_gpu PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

find_path(TOPOS_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
target_include_directories(topos_gpu SYSTEM PRIVATE ${TOPOS_DLPACK_INCLUDE_DIR})

# Nothing replaces the library's own functions, so calls among them may be inlined.
target_compile_options(topos_gpu PRIVATE -fno-semantic-interposition)
topos_sources(topos_gpu */*.cpp plan/patterns/*.cpp)
# Alone in its folder it reaches topos/ops.hpp, so it stays apart, and the rest is not rebuilt.
set_source_files_properties(runtime/catalog.cpp
  TARGET_DIRECTORY topos_gpu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
