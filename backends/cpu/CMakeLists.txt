# Only Highway's headers are used: see simd.cpp.
find_path(TOPOS_HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

target_include_directories(topos_gpu SYSTEM PRIVATE ${TOPOS_HIGHWAY_INCLUDE_DIR})
target_link_libraries(topos_gpu PRIVATE OpenMP::OpenMP_CXX)
# Its threads outlast any call, so `dlclose` must leave their code in place.
if(BUILD_SHARED_LIBS)
  target_link_options(topos_gpu PRIVATE LINKER:-z,nodelete)
endif()
target_sources(topos_gpu PRIVATE
  accumulator_code.cpp
  band.cpp
  ceilings.cpp
  chain.cpp
  chain_layer.cpp
  circuit.cpp
  control.cpp
  cpu.cpp
  fold.cpp
  host_backend.cpp
  join.cpp
  kernels.cpp
  lane_code.cpp
  lane_loop.cpp
  map.cpp
  matmul.cpp
  moments.cpp
  parallel.cpp
  product.cpp
  reduce.cpp
  reduce_window.cpp
  reference/circuit.cpp
  reference/control.cpp
  reference/elementwise.cpp
  reference/equations.cpp
  reference/indexing.cpp
  reference/reference.cpp
  running_sum.cpp
  sampled.cpp
  scatter.cpp
  simd.cpp
  simd_accumulator.cpp
  simd_blocks.cpp
  simd_ceilings.cpp
  simd_chain.cpp
  simd_circuit.cpp
  simd_elementwise.cpp
  simd_moments.cpp
  simd_pool.cpp
  simd_products.cpp
  simd_transpose.cpp
  simd_views.cpp
  slack.cpp
  sort.cpp
  sparse.cpp
  sparse_lines.cpp
  strips.cpp)

# Highway includes each of these again for each instruction set.
set_source_files_properties(
  simd_accumulator.cpp simd_blocks.cpp simd_ceilings.cpp simd_chain.cpp simd_circuit.cpp
  simd_elementwise.cpp simd_moments.cpp simd_pool.cpp simd_products.cpp
  simd_transpose.cpp simd_views.cpp
  TARGET_DIRECTORY topos_gpu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The reference takes one element at a time, so that it checks the vectoriser too.
set_source_files_properties(reference/elementwise.cpp TARGET_DIRECTORY topos_gpu
  PROPERTIES COMPILE_OPTIONS "-O1")
