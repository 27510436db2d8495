target_include_directories(topos_gpu PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

find_path(TOPOS_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
target_include_directories(topos_gpu SYSTEM PRIVATE ${TOPOS_DLPACK_INCLUDE_DIR})

# Nothing replaces the library's own functions, so calls among them may be inlined.
target_compile_options(topos_gpu PRIVATE -fno-semantic-interposition)
topos_sources(topos_gpu */*.cpp */*/*.cpp)
