#include <filesystem>

#include "backends/gpu/driver/cache_folder.hpp"
#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/stopwatch.hpp"
#include "cli/workload.hpp"
#include "core/tensor/fail.hpp"
#include "topos/kernel_cache.hpp"

namespace topos::cli {

CompileReport compile(const Arguments& arguments) {
  const DeviceInfo device =
      device_info(arguments.devices.empty() ? default_device() : arguments.devices.front());
  if (device.id.kind() == DeviceKind::cpu || device.id.kind() == DeviceKind::reference) {
    detail::fail(
        "compile: {} needs no compiled code; name a GPU with --device, or "
        "an architecture with --arch",
        to_string(device.id));
  }
  const std::optional<std::filesystem::path> cache = kernel_cache().directory;
  if (!cache) throw InputError("compile: the kernel cache has no folder; name one with --cache");
  detail::gpu::check_cache_writable(*cache);
  const Workload workload = load_workload(arguments);
  const Progress progress("compiling for " + to_string(device.id));
  const Stopwatch stopwatch;
  const PlanSummary summary = workload.model.to(device.id).plan(workload.inputs);
  return {workload.subject, hardware_of(device), *cache, counters(device.id).compilations,
          summary.steps,    stopwatch.seconds()};
}

}  // namespace topos::cli
