// Where the HIP runtime differs from CUDA's.

#include <string_view>

#include "backends/gpu/driver/plugin.hpp"
#include "backends/gpu/driver/vendor/common.hpp"

namespace topos::vendor {
namespace {

/// "gfx90a" of "gfx90a:sramecc+:xnack-". Code that names no features runs with any of them.
std::string architecture_of(const DeviceProperties& device) {
  const std::string_view target = device.gcnArchName;
  return std::string(target.substr(0, target.find(':')));
}

}  // namespace

Binding current_binding() {
  int device = 0;
  check(hipGetDevice(&device), "reading the current device");
  return device;
}

void restore_binding(Binding binding) noexcept { static_cast<void>(hipSetDevice(binding)); }

void describe(const DeviceProperties& device, abi::Properties& properties) {
  plugin::set_text(properties.architecture, architecture_of(device));
  properties.limits.threads_per_axis = UINT32_MAX;
  // One block may have all of a compute unit's.
  properties.limits.shared_bytes_per_block = device.sharedMemPerBlock;
  properties.limits.shared_bytes_per_multiprocessor = device.sharedMemPerBlock;
  // HIP 5.2 runs a module's kernels at once and leaves them out of the graph.
  properties.captures_graphs = HIP_VERSION_MAJOR >= 6;
}

std::string format_version(int version) {
  constexpr int kMajor = 10'000'000;
  constexpr int kMinor = 100'000;
  return fmt::format("{}.{}.{}", version / kMajor, version % kMajor / kMinor, version % kMinor);
}

Error pin_memory(void** address, std::size_t bytes) {
  return hipHostMalloc(address, bytes, hipHostMallocDefault);
}

Error free_pinned_memory(void* address) { return hipHostFree(address); }

abi::Module* load_code(const void* code) {
  hipModule_t module = nullptr;
  check(hipModuleLoadData(&module, code), "loading a module");
  return reinterpret_cast<abi::Module*>(module);
}

void unload_code(abi::Module* module) {
  check(hipModuleUnload(reinterpret_cast<hipModule_t>(module)), "unloading a module");
}

abi::Kernel* load_kernel(int device, abi::Module* module, const char* name,
                         std::size_t shared_bytes) {
  hipFunction_t kernel = nullptr;
  check(hipModuleGetFunction(&kernel, reinterpret_cast<hipModule_t>(module), name), "finding it");
  int own = 0;
  int limit = 0;
  check(hipFuncGetAttribute(&own, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel), "loading it");
  check(hipDeviceGetAttribute(&limit, hipDeviceAttributeMaxSharedMemoryPerBlock, device),
        "reading the limit on shared memory");
  check_shared_memory(own, shared_bytes, limit);
  return reinterpret_cast<abi::Kernel*>(kernel);
}

Error launch_kernel(Stream stream, abi::Kernel* kernel, const abi::Launch& launch,
                    const void* arguments, std::size_t argument_bytes) {
  // NOLINTBEGIN(performance-no-int-to-ptr): HIP's markers are small numbers cast to pointers.
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, const_cast<void*>(arguments),
                   HIP_LAUNCH_PARAM_BUFFER_SIZE, &argument_bytes, HIP_LAUNCH_PARAM_END};
  // NOLINTEND(performance-no-int-to-ptr)
  return hipModuleLaunchKernel(reinterpret_cast<hipFunction_t>(kernel), launch.grid.x,
                               launch.grid.y, launch.grid.z, launch.block.x, launch.block.y,
                               launch.block.z, launch.shared_bytes, stream, nullptr, extra);
}

std::unique_ptr<DenseRoutine> make_dense(int /*device*/, const abi::DenseShape& /*shape*/) {
  plugin::fail<plugin::Unsupported>("no dense library is used under HIP");
}

/// HIP 5 aborts the process on a kernel that has no code for the card.
void check_can_sort(int device) {
  DeviceProperties properties{};
  check(hipGetDeviceProperties(&properties, device), "reading a device's properties");
  const std::string architecture = architecture_of(properties);
  if (!is_built_for(architecture)) {
    plugin::fail("sorting: the plug-in was built for {}; add {} to TOPOS_HIP_ARCHITECTURES",
                 TOPOS_BUILT_ARCHITECTURES, architecture);
  }
}

}  // namespace topos::vendor
