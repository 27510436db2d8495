// Where the HIP runtime differs from CUDA's.

#include <string_view>

#include "backends/gpu/driver/plugin.hpp"
#include "backends/gpu/driver/vendor/common.hpp"

namespace topos::plugin {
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
  set_text(properties.architecture, architecture_of(device));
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

void allocate_pinned(int /*device*/, std::size_t bytes, void** address) {
  check(hipHostMalloc(address, bytes, hipHostMallocDefault), "pinning host memory");
}

Error free_pinned_memory(void* address) { return hipHostFree(address); }

void load_module(int /*device*/, const void* code, std::size_t /*bytes*/, abi::Module** module) {
  hipModule_t loaded = nullptr;
  check(hipModuleLoadData(&loaded, code), "loading a module");
  *module = reinterpret_cast<abi::Module*>(loaded);
}

void unload_code(abi::Module* module) {
  check(hipModuleUnload(reinterpret_cast<hipModule_t>(module)), "unloading a module");
}

void find_kernel(int device, abi::Module* module, const char* name, std::size_t shared_bytes,
                 abi::Kernel** kernel) {
  hipFunction_t found = nullptr;
  check(hipModuleGetFunction(&found, reinterpret_cast<hipModule_t>(module), name), "finding it");
  int own = 0;
  int limit = 0;
  check(hipFuncGetAttribute(&own, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, found), "loading it");
  check(hipDeviceGetAttribute(&limit, hipDeviceAttributeMaxSharedMemoryPerBlock, device),
        "reading the limit on shared memory");
  check_shared_memory(own, shared_bytes, limit);
  *kernel = reinterpret_cast<abi::Kernel*>(found);
}

void launch(int /*device*/, abi::Stream* stream, abi::Kernel* kernel, const abi::Launch* shape,
            const void* arguments, std::size_t argument_bytes) {
  // NOLINTBEGIN(performance-no-int-to-ptr): HIP's markers are small numbers cast to pointers.
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, const_cast<void*>(arguments),
                   HIP_LAUNCH_PARAM_BUFFER_SIZE, &argument_bytes, HIP_LAUNCH_PARAM_END};
  // NOLINTEND(performance-no-int-to-ptr)
  check(hipModuleLaunchKernel(reinterpret_cast<hipFunction_t>(kernel), shape->grid.x, shape->grid.y,
                              shape->grid.z, shape->block.x, shape->block.y, shape->block.z,
                              shape->shared_bytes, native(stream), nullptr, extra),
        "launching");
}

std::unique_ptr<DenseRoutine> make_dense(int /*device*/, const abi::DenseShape& /*shape*/) {
  fail<Unsupported>("no dense library is used under HIP");
}

/// HIP 5 aborts the process on a kernel that has no code for the card.
void check_can_sort(int device) {
  DeviceProperties properties{};
  check(hipGetDeviceProperties(&properties, device), "reading a device's properties");
  const std::string architecture = architecture_of(properties);
  if (!is_built_for(architecture)) {
    fail("sorting: the plug-in was built for {}; add {} to TOPOS_HIP_ARCHITECTURES",
         TOPOS_BUILT_ARCHITECTURES, architecture);
  }
}

}  // namespace topos::plugin
