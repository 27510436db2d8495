#include "backends/emulator/module.hpp"

#include <algorithm>
#include <utility>

#include <dlfcn.h>

#include "backends/emulator/memory_file.hpp"
#include "backends/gpu/driver/plugin.hpp"

namespace topos::abi {

using plugin::fail;

emulator::Grid Kernel::plan(const emulator::Card& card, const Launch& launch,
                            std::size_t argument_bytes) const {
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
          .schedule = emulator::Schedule::from_environment()};
}

Module::Module(std::string_view code) : library_(emulator::load_shared_object(code)) {}

Kernel& Module::find(const emulator::Card& card, const std::string& name,
                     std::size_t shared_bytes) {
  const auto* code = static_cast<const simt::emulated::Kernel*>(
      dlsym(library_.get(), ("topos_kernel_" + name).c_str()));
  if (code == nullptr) {
    fail("the module has no such kernel");
  }
  if (code->warp_size != card.limits.warp_size) {
    fail("it was compiled for warps of {} lanes, but the device has {}", code->warp_size,
         card.limits.warp_size);
  }
  Kernel& kernel = kernels_[name];
  kernel = {name, code, std::max(kernel.shared_bytes, shared_bytes), library_};
  return kernel;
}

}  // namespace topos::abi
