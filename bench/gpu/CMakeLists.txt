# One program for each vendor whose plug-in is built.

# topos_gpu_benchmark(<vendor> <the command that compiles a kernel file>...)
function(topos_gpu_benchmark vendor)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/activation_${vendor}.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${ARGN} -std=c++17 -O3 -I${PROJECT_SOURCE_DIR}
            -c ${CMAKE_CURRENT_SOURCE_DIR}/activation.cu -o ${object}
    DEPENDS activation.cu vendor.hpp ../common/peer.hpp ../common/problems.hpp
    COMMENT "Building the ${vendor} peer's activation kernel"
    VERBATIM)
  topos_benchmark(topos_bench_${vendor} bandwidth.cpp main.cpp vendor.cpp ${object})
endfunction()

if(TARGET topos_cuda)
  find_package(CUDAToolkit REQUIRED)
  topos_gpu_benchmark(cuda
    ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler=-fPIC -arch=all-major)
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
  list(TRANSFORM TOPOS_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
  topos_gpu_benchmark(hip ${hip_HIPCC_EXECUTABLE} -fPIC -DTOPOS_BENCH_HIP ${architectures})
  target_compile_definitions(topos_bench_hip PRIVATE TOPOS_BENCH_HIP)
  target_link_libraries(topos_bench_hip PRIVATE hip::host roc::hipsparse)
endif()
