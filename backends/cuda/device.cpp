// Where the CUDA runtime differs from HIP's.

#include "backends/cuda/dense.hpp"
#include "backends/gpu/driver/plugin.hpp"
#include "backends/gpu/driver/vendor/common.hpp"

namespace topos::vendor {
namespace {

/// Not linked, so that the plug-in loads and compiles where there is no driver.
struct Contexts {
  SharedLibrary library{"libcuda.so.1"};
  decltype(&cuCtxGetCurrent) get = TOPOS_LOOK_UP(library, cuCtxGetCurrent);
  decltype(&cuCtxSetCurrent) set = TOPOS_LOOK_UP(library, cuCtxSetCurrent);
};

const Contexts& contexts() {
  static const Contexts loaded;
  return loaded;
}

}  // namespace

Binding current_binding() {
  CUcontext context = nullptr;
  if (const CUresult result = contexts().get(&context); result != CUDA_SUCCESS) {
    plugin::fail("reading the current context: driver error {}", static_cast<int>(result));
  }
  return context;
}

void restore_binding(Binding binding) noexcept { contexts().set(binding); }

void describe(const DeviceProperties& device, abi::Properties& properties) {
  plugin::set_text(properties.architecture, fmt::format("sm_{}{}", device.major, device.minor));
  properties.limits.threads_per_axis = UINT64_MAX;
  properties.limits.shared_bytes_per_block = device.sharedMemPerBlockOptin;
  properties.limits.shared_bytes_per_multiprocessor = device.sharedMemPerMultiprocessor;
  properties.captures_graphs = true;
}

std::string format_version(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

Error pin_memory(void** address, std::size_t bytes) { return cudaMallocHost(address, bytes); }

Error free_pinned_memory(void* address) { return cudaFreeHost(address); }

abi::Module* load_code(const void* code) {
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, code, nullptr, nullptr, 0, nullptr, nullptr, 0),
        "loading a module");
  return reinterpret_cast<abi::Module*>(library);
}

void unload_code(abi::Module* module) {
  check(cudaLibraryUnload(reinterpret_cast<cudaLibrary_t>(module)), "unloading a module");
}

abi::Kernel* load_kernel(int device, abi::Module* module, const char* name,
                         std::size_t shared_bytes) {
  cudaKernel_t kernel = nullptr;
  check(cudaLibraryGetKernel(&kernel, reinterpret_cast<cudaLibrary_t>(module), name), "finding it");
  // This also loads the kernel onto the device, which would otherwise wait for its first launch.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "loading it");
  if (shared_bytes > static_cast<std::size_t>(attributes.maxDynamicSharedSizeBytes)) {
    int limit = 0;
    check(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
          "reading the limit on shared memory");
    check_shared_memory(attributes.sharedSizeBytes, shared_bytes, limit);
    // The attribute is only a ceiling. At its highest, no later request can lower it.
    check(cudaKernelSetAttributeForDevice(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          limit - static_cast<int>(attributes.sharedSizeBytes),
                                          device),
          "raising its limit on shared memory");
  }
  return reinterpret_cast<abi::Kernel*>(kernel);
}

Error launch_kernel(Stream stream, abi::Kernel* kernel, const abi::Launch& launch,
                    const void* arguments, std::size_t /*argument_bytes*/) {
  void* parameters[] = {const_cast<void*>(arguments)};
  return cudaLaunchKernel(kernel, {launch.grid.x, launch.grid.y, launch.grid.z},
                          {launch.block.x, launch.block.y, launch.block.z}, parameters,
                          launch.shared_bytes, stream);
}

std::unique_ptr<DenseRoutine> make_dense(int device, const abi::DenseShape& shape) {
  return shape.kind == abi::DenseKind::gemm ? make_gemm(device, shape)
                                            : make_convolution(device, shape);
}

void check_can_sort(int device) {
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device), "sorting");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device), "sorting");
  if (10 * major + minor < TOPOS_OLDEST_ARCHITECTURE) {
    plugin::fail(
        "sorting: the plug-in was built for sm_{} and later; add {}{} to "
        "TOPOS_CUDA_ARCHITECTURES",
        TOPOS_OLDEST_ARCHITECTURE, major, minor);
  }
}

}  // namespace topos::vendor
