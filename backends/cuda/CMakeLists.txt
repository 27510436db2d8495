set(TOPOS_CUDA AUTO CACHE STRING "Build the CUDA plug-in: AUTO, ON or OFF")
set(TOPOS_CUDA_ARCHITECTURES "75;80;90;100;120" CACHE STRING
    "Cards whose sorting kernels are built ahead of time; other cards compile the first one's PTX")

topos_detect(found TOPOS_CUDA PACKAGES CUDAToolkit)
if(NOT found)
  return()
endif()
find_package(CUDAToolkit REQUIRED)

# 12.8 is the first whose runtime loads modules by itself.
if(CUDAToolkit_VERSION VERSION_LESS 12.8)
  set(problem "CUDA is ${CUDAToolkit_VERSION}, but the plug-in needs 12.8 or later")
  if(NOT TOPOS_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "${problem}")
  endif()
  message(STATUS "TOPOS_CUDA: left out: ${problem}")
  return()
endif()

set(TOPOS_cuda_COMPILE
  ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler=-fPIC CACHE INTERNAL "")
set(architectures ${TOPOS_CUDA_ARCHITECTURES})
list(SORT architectures COMPARE NATURAL)
list(GET architectures 0 oldest)
list(TRANSFORM architectures REPLACE "^(.+)$" "-gencode=arch=compute_\\1,code=sm_\\1")

# PTX runs only on later cards, and one such as sm_110 lies between two of the list.
topos_vendor_plugin(cuda
  LINKS NCCL LINKS_HEADER nccl.h
  SORT sort.cu
  SORT_OPTIONS ${architectures} -gencode=arch=compute_${oldest},code=compute_${oldest}
  LIBRARY_DIRECTORY ${CUDAToolkit_LIBRARY_DIR})
target_link_libraries(topos_cuda PRIVATE CUDA::cudart_static)
target_compile_definitions(topos_cuda PRIVATE
  TOPOS_RTC_LIBRARY="libnvrtc.so.${CUDAToolkit_VERSION_MAJOR}"
  TOPOS_OLDEST_ARCHITECTURE=${oldest})

# Only cuDNN's headers are needed here. The library is loaded on first use, if it is there.
find_path(TOPOS_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(TOPOS_CUDNN_INCLUDE_DIR)
  target_include_directories(topos_cuda SYSTEM PRIVATE ${TOPOS_CUDNN_INCLUDE_DIR})
  target_compile_definitions(topos_cuda PRIVATE TOPOS_WITH_CUDNN)
else()
  message(STATUS "TOPOS_CUDA: cudnn.h was not found, so no convolution will use tensor cores")
endif()

find_path(TOPOS_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(TOPOS_NVTX_INCLUDE_DIR)
  target_include_directories(topos_cuda SYSTEM PRIVATE ${TOPOS_NVTX_INCLUDE_DIR})
  target_compile_definitions(topos_cuda PRIVATE TOPOS_WITH_NVTX)
else()
  message(STATUS "TOPOS_CUDA: nvtx3/nvToolsExt.h was not found, so steps will have no NVTX ranges")
endif()
