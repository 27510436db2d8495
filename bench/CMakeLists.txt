# The benchmarks link the libraries that users get. They use only the public headers, except to hand
# a circuit's layers to its peers.

find_package(benchmark REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_library(topos_bench_common STATIC)
topos_sources(topos_bench_common common/*.cpp)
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

topos_benchmark(program_size program_size.cpp)
topos_benchmark(busy_cores busy_cores.cpp)
target_link_libraries(busy_cores PRIVATE OpenMP::OpenMP_CXX)
topos_benchmark(kernel_code kernel_code.cpp)
topos_small_program(kernel_code)
topos_small_program(program_size)

add_subdirectory(cpu)
add_subdirectory(gpu)
