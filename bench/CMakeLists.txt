# The benchmarks use the libraries' public headers only.

find_package(benchmark REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(topos_bench_common STATIC
  common/dense.cpp
  common/harness.cpp
  common/measure.cpp
  common/models.cpp
  common/networks.cpp
  common/problems.cpp
  common/products.cpp
  common/training.cpp)
topos_target(topos_bench_common)
target_link_libraries(topos_bench_common
  PUBLIC topos::io fmt::fmt
  PRIVATE benchmark::benchmark OpenMP::OpenMP_CXX)

add_custom_target(topos_benchmarks)

function(topos_benchmark target)
  add_executable(${target} ${ARGN})
  topos_target(${target})
  target_link_libraries(${target} PRIVATE topos_bench_common)
  add_dependencies(topos_benchmarks ${target})
endfunction()

add_subdirectory(cpu)
add_subdirectory(gpu)
