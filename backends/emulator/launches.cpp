// Loading kernels and launching them.

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include <dlfcn.h>

#include "backends/emulator/devices.hpp"
#include "backends/emulator/memory_file.hpp"
#include "backends/emulator/scheduler.hpp"
#include "backends/emulator/state.hpp"
#include "backends/gpu/driver/entries.hpp"

namespace topos::abi {

struct Kernel {
  std::string name;
  const simt::emulated::Kernel* code = nullptr;
  /// The most dynamic shared memory that was asked for.
  std::size_t shared_bytes = 0;
  /// Expires when the module is unloaded.
  std::weak_ptr<void> library;
};

/// A loaded shared object.
struct Module {
  std::shared_ptr<void> library;
  std::map<std::string, Kernel> kernels;
};

}  // namespace topos::abi

namespace topos::plugin {
namespace {

/// Throws if the card would refuse the launch.
Grid grid_for(const Card& card, const abi::Kernel& kernel, const abi::Launch& launch,
              std::size_t argument_bytes) {
  const auto& [name, code, shared_bytes, library] = kernel;
  const std::uint32_t threads = launch.block.x * launch.block.y * launch.block.z;
  if (std::cmp_greater(threads, code->max_threads)) {
    fail("kernel {}: a block has {} threads, but its launch bound is {}", name, threads,
         code->max_threads);
  }
  if (argument_bytes != code->argument_bytes) {
    fail("kernel {}: the arguments take {} bytes, but its parameter takes {}", name, argument_bytes,
         code->argument_bytes);
  }
  const bool asked = launch.shared_bytes <= shared_bytes;
  const std::size_t total = asked ? card.limits.shared_bytes_per_block : card.plain_shared_bytes;
  if (launch.shared_bytes > total) {
    fail("kernel {}: the launch has {} bytes of shared memory, but the kernel was loaded for {}",
         name, launch.shared_bytes, std::max(shared_bytes, total));
  }
  return {.kernel = code,
          .launch = launch,
          .static_shared_limit = std::min(card.plain_shared_bytes, total - launch.shared_bytes),
          .schedule = Schedule::from_environment()};
}

}  // namespace

void load_module(int /*device*/, const void* code, std::size_t bytes, abi::Module** module) {
  *module = new abi::Module{load_shared_object({static_cast<const char*>(code), bytes})};
}

void unload_module(int device, abi::Module* module) { destroy_after_work(device, module); }

void find_kernel(int device, abi::Module* module, const char* name, std::size_t shared_bytes,
                 abi::Kernel** kernel) {
  forbid_in_capture("loading a kernel");
  const int warp_size = card(device).limits.warp_size;
  const auto* code = static_cast<const simt::emulated::Kernel*>(
      dlsym(module->library.get(), ("topos_kernel_" + std::string(name)).c_str()));
  if (code == nullptr) {
    fail("the module has no such kernel");
  }
  if (code->warp_size != warp_size) {
    fail("it was compiled for warps of {} lanes, but the device has {}", code->warp_size,
         warp_size);
  }
  abi::Kernel& found = module->kernels[name];
  found = {name, code, std::max(found.shared_bytes, shared_bytes), module->library};
  *kernel = &found;
}

void launch(int device, abi::Stream* stream, abi::Kernel* kernel, const abi::Launch* shape,
            const void* arguments, std::size_t argument_bytes) {
  const Grid grid = grid_for(card(device), *kernel, *shape, argument_bytes);
  const auto* first = static_cast<const std::byte*>(arguments);
  enqueue(stream, [device, grid, name = kernel->name, library = kernel->library,
                   frozen = std::vector(first, first + argument_bytes)] {
    if (library.expired()) {
      fail("kernel {}: its module has been unloaded", name);
    }
    try {
      run_grid(grid, frozen.data());
    } catch (const std::exception& error) {
      state(device).memory.intact();
      fail("kernel {}: {}", name, error.what());
    }
    if (!state(device).memory.intact()) {
      fail("kernel {}: a thread wrote outside an allocation", name);
    }
  });
}

}  // namespace topos::plugin
