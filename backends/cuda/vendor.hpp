#pragma once

// CUDA's names for backends/gpu/driver/vendor/.

#include <string>

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cusparse.h>
#include <nvrtc.h>

#define TOPOS_RUNTIME(name) cuda##name
#define TOPOS_RTC(name) nvrtc##name
#define TOPOS_SPARSE(name) cusparse##name
#define TOPOS_SPARSE_CONSTANT(name) CUSPARSE_##name

namespace topos::plugin {

using DeviceProperties = cudaDeviceProp;

/// A context, not a device number: choosing device 0 again on a thread that had no context would
/// make one there, at a cost of hundreds of megabytes.
using Binding = CUcontext;

inline constexpr nvrtcResult kCompilerSuccess = NVRTC_SUCCESS;
inline constexpr const char* kExactOptions[] = {"--fmad=false", "--ftz=false", "--prec-div=true",
                                                "--prec-sqrt=true", nullptr};

/// CUDA's events have no fence to leave out.
inline constexpr unsigned kEventWithinDevice = 0;

inline constexpr const char* kLinksName = "NCCL";
inline constexpr const char* kLinksLibrary = "libnccl.so.2";

inline constexpr const char* kSparseName = "cuSPARSE";
inline std::string sparse_library_name() {
  return "libcusparse.so." + std::to_string(CUSPARSE_VER_MAJOR);
}
inline constexpr cudaDataType kSingle = CUDA_R_32F;
inline constexpr cudaDataType kDouble = CUDA_R_64F;
inline constexpr cusparseOrder_t kColumnOrder = CUSPARSE_ORDER_COL;
/// The ones that NVIDIA recommends for each order. Their bits may differ from run to run, which
/// `fast` allows; only the slower CUSPARSE_SPMM_CSR_ALG3 promises otherwise.
inline constexpr cusparseSpMMAlg_t kRowAlgorithm = CUSPARSE_SPMM_CSR_ALG2;
inline constexpr cusparseSpMMAlg_t kColumnAlgorithm = CUSPARSE_SPMM_CSR_ALG1;

}  // namespace topos::plugin
