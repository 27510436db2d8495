# Only Highway's headers are used: see simd.cpp.
find_path(TOPOS_HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

target_include_directories(topos_gpu SYSTEM PRIVATE ${TOPOS_HIGHWAY_INCLUDE_DIR})
target_link_libraries(topos_gpu PRIVATE OpenMP::OpenMP_CXX)
# Its threads outlast any call, so `dlclose` must leave their code in place.
if(BUILD_SHARED_LIBS)
  target_link_options(topos_gpu PRIVATE LINKER:-z,nodelete)
endif()
topos_sources(topos_gpu *.cpp reference/*.cpp)

# Highway includes each of these again for each instruction set.
file(GLOB simd_sources CONFIGURE_DEPENDS simd_*.cpp)
set_source_files_properties(${simd_sources}
  TARGET_DIRECTORY topos_gpu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The reference takes one element at a time, so that it checks the vectoriser too.
set_source_files_properties(reference/elementwise.cpp TARGET_DIRECTORY topos_gpu
  PROPERTIES COMPILE_OPTIONS "-O1")
