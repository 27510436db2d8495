#pragma once

// HIP's names for backends/gpu/driver/vendor/. Only what ROCm 5.2, 6 and 7 all have is used.

#include <string>
#include <string_view>

#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#include <hip/hiprtc.h>
#include <hipsparse/hipsparse.h>

#define TOPOS_RUNTIME(name) hip##name
#define TOPOS_RTC(name) hiprtc##name
#define TOPOS_SPARSE(name) hipsparse##name
#define TOPOS_SPARSE_CONSTANT(name) HIPSPARSE_##name

namespace topos::plugin {

using DeviceProperties = hipDeviceProp_t;
using Binding = int;

/// Whether the plug-in's own kernels were built for an architecture.
inline bool is_built_for(const std::string& architecture) {
  constexpr std::string_view kBuilt = " " TOPOS_BUILT_ARCHITECTURES " ";
  return kBuilt.find(" " + architecture + " ") != std::string_view::npos;
}

inline constexpr hiprtcResult kCompilerSuccess = HIPRTC_SUCCESS;
inline constexpr const char* kExactOptions[] = {"-ffp-contract=off",
                                                "-fno-gpu-flush-denormals-to-zero", nullptr};

/// By default, recording an event flushes the caches for the host and other devices. The library's
/// events only order one device's streams, or say that work is over; results reach the host by
/// copies, which have fences of their own.
#ifdef hipEventDisableSystemFence
inline constexpr unsigned kEventWithinDevice = hipEventDisableSystemFence;
#else
inline constexpr unsigned kEventWithinDevice = hipEventReleaseToDevice;
#endif

inline constexpr const char* kLinksName = "RCCL";
inline constexpr const char* kLinksLibrary = "librccl.so.1";

inline constexpr const char* kSparseName = "hipSPARSE";
inline std::string sparse_library_name() { return TOPOS_SPARSE_LIBRARY; }
inline constexpr hipDataType kSingle = HIP_R_32F;
inline constexpr hipDataType kDouble = HIP_R_64F;
#if HIP_VERSION_MAJOR >= 6
inline constexpr hipsparseOrder_t kColumnOrder = HIPSPARSE_ORDER_COL;
#else
inline constexpr hipsparseOrder_t kColumnOrder = HIPSPARSE_ORDER_COLUMN;
#endif
inline constexpr hipsparseSpMMAlg_t kRowAlgorithm = HIPSPARSE_SPMM_ALG_DEFAULT;
inline constexpr hipsparseSpMMAlg_t kColumnAlgorithm = HIPSPARSE_SPMM_ALG_DEFAULT;

}  // namespace topos::plugin
