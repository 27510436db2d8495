set(TOPOS_HIP AUTO CACHE STRING "Build the HIP plug-in: AUTO, ON or OFF")

list(APPEND CMAKE_PREFIX_PATH $ENV{ROCM_PATH} /opt/rocm)
topos_detect(found TOPOS_HIP PACKAGES hip hipsparse rocprim)
if(NOT found)
  return()
endif()
find_package(hip REQUIRED)
find_package(hipsparse REQUIRED)
find_package(rocprim REQUIRED)

set(common_cards gfx90a gfx1030)
if(hip_VERSION VERSION_GREATER_EQUAL 6)
  list(APPEND common_cards gfx942 gfx1100)
endif()
if(hip_VERSION VERSION_GREATER_EQUAL 7)
  list(APPEND common_cards gfx950 gfx1201)
endif()
set(TOPOS_HIP_ARCHITECTURES "${common_cards}" CACHE STRING
    "Cards whose sorting kernels are built ahead of time")
list(TRANSFORM TOPOS_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
set(TOPOS_hip_COMPILE ${hip_HIPCC_EXECUTABLE} -fPIC ${architectures} CACHE INTERNAL "")
list(JOIN TOPOS_HIP_ARCHITECTURES " " architecture_names)

# Until ROCm 5.3 the run-time compiler was part of the runtime.
find_package(hiprtc QUIET)
set(compiler $<IF:$<BOOL:${hiprtc_FOUND}>,hiprtc::hiprtc,hip::amdhip64>)

topos_vendor_plugin(hip
  LINKS RCCL LINKS_HEADER rccl/rccl.h
  SORT sort.hip
  SORT_OPTIONS -I${rocprim_INCLUDE_DIR}
  LIBRARY_DIRECTORY ${hip_LIB_INSTALL_DIR})
target_link_libraries(topos_hip PRIVATE hip::host)
target_include_directories(topos_hip SYSTEM PRIVATE
  $<TARGET_PROPERTY:roc::hipsparse,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(topos_hip PRIVATE
  TOPOS_RTC_LIBRARY="$<TARGET_SONAME_FILE_NAME:${compiler}>"
  TOPOS_SPARSE_LIBRARY="$<TARGET_SONAME_FILE_NAME:roc::hipsparse>"
  TOPOS_BUILT_ARCHITECTURES="${architecture_names}")
