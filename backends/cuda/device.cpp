// Where the CUDA runtime differs from HIP's.

#include "backends/cuda/dense.hpp"
#include "backends/gpu/driver/plugin.hpp"
#include "backends/gpu/driver/vendor/common.hpp"

namespace topos::plugin {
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
    fail("reading the current context: driver error {}", static_cast<int>(result));
  }
  return context;
}

void restore_binding(Binding binding) noexcept { contexts().set(binding); }

void describe(const DeviceProperties& device, abi::Properties& properties) {
  set_text(properties.architecture, fmt::format("sm_{}{}", device.major, device.minor));
  properties.limits.threads_per_axis = UINT64_MAX;
  properties.limits.shared_bytes_per_block = device.sharedMemPerBlockOptin;
  properties.limits.shared_bytes_per_multiprocessor = device.sharedMemPerMultiprocessor;
  properties.captures_graphs = true;
}

std::string format_version(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

void allocate_pinned(int /*device*/, std::size_t bytes, void** address) {
  check(cudaMallocHost(address, bytes), "pinning host memory");
}

Error free_pinned_memory(void* address) { return cudaFreeHost(address); }

void load_module(int /*device*/, const void* code, std::size_t /*bytes*/, abi::Module** module) {
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, code, nullptr, nullptr, 0, nullptr, nullptr, 0),
        "loading a module");
  *module = reinterpret_cast<abi::Module*>(library);
}

void unload_code(abi::Module* module) {
  check(cudaLibraryUnload(reinterpret_cast<cudaLibrary_t>(module)), "unloading a module");
}

void find_kernel(int device, abi::Module* module, const char* name, std::size_t shared_bytes,
                 abi::Kernel** kernel) {
  cudaKernel_t found = nullptr;
  check(cudaLibraryGetKernel(&found, reinterpret_cast<cudaLibrary_t>(module), name), "finding it");
  // This also loads the kernel onto the device, which would otherwise wait for its first launch.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, found), "loading it");
  if (shared_bytes > static_cast<std::size_t>(attributes.maxDynamicSharedSizeBytes)) {
    int limit = 0;
    check(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
          "reading the limit on shared memory");
    check_shared_memory(attributes.sharedSizeBytes, shared_bytes, limit);
    // The attribute is only a ceiling. At its highest, no later request can lower it.
    check(cudaKernelSetAttributeForDevice(found, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          limit - static_cast<int>(attributes.sharedSizeBytes),
                                          device),
          "raising its limit on shared memory");
  }
  *kernel = reinterpret_cast<abi::Kernel*>(found);
}

void launch(int /*device*/, abi::Stream* stream, abi::Kernel* kernel, const abi::Launch* shape,
            const void* arguments, std::size_t /*argument_bytes*/) {
  void* parameters[] = {const_cast<void*>(arguments)};
  check(cudaLaunchKernel(kernel, {shape->grid.x, shape->grid.y, shape->grid.z},
                         {shape->block.x, shape->block.y, shape->block.z}, parameters,
                         shape->shared_bytes, native(stream)),
        "launching");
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
    fail(
        "sorting: the plug-in was built for sm_{} and later; add {}{} to "
        "TOPOS_CUDA_ARCHITECTURES",
        TOPOS_OLDEST_ARCHITECTURE, major, minor);
  }
}

}  // namespace topos::plugin
