# One program for each vendor whose plug-in is built.

# topos_gpu_benchmark(<vendor> <an option of its compiler>...)
function(topos_gpu_benchmark vendor)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/activation_${vendor}.o)
  topos_vendor_object(${object} ${vendor} activation.cu -std=c++17 -O3 ${ARGN})
  topos_benchmark(topos_bench_${vendor} copy.cpp main.cpp vendor.cpp ${object})
endfunction()

if(TARGET topos_cuda)
  find_package(CUDAToolkit REQUIRED)
  topos_gpu_benchmark(cuda -arch=all-major)
  target_sources(topos_bench_cuda PRIVATE cublas.cpp cudnn.cpp)
  target_link_libraries(topos_bench_cuda PRIVATE
    CUDA::cudart_static CUDA::cublas CUDA::cusparse ${CMAKE_DL_LIBS})
  if(TOPOS_CUDNN_INCLUDE_DIR)
    target_include_directories(topos_bench_cuda SYSTEM PRIVATE ${TOPOS_CUDNN_INCLUDE_DIR})
    target_compile_definitions(topos_bench_cuda PRIVATE TOPOS_WITH_CUDNN)
  endif()
endif()

if(TARGET topos_hip)
  list(APPEND CMAKE_PREFIX_PATH $ENV{ROCM_PATH} /opt/rocm)
  find_package(hip REQUIRED)
  find_package(hipsparse REQUIRED)
  topos_gpu_benchmark(hip -DTOPOS_BENCH_HIP)
  target_compile_definitions(topos_bench_hip PRIVATE TOPOS_BENCH_HIP)
  target_link_libraries(topos_bench_hip PRIVATE hip::host roc::hipsparse)
endif()
