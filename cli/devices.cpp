#include "cli/commands.hpp"
#include "cli/profile.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "topos/limits.hpp"
#include "topos/ranks.hpp"

namespace topos::cli {

DevicesReport list_devices(const Arguments& arguments) {
  DevicesReport report{{}, default_device(), arguments.numerics};
  const std::vector<DeviceInfo> listed = detail::map_to_vector(arguments.devices, device_info);
  for (const DeviceInfo& device : listed.empty() ? devices() : listed) {
    DevicesReport::Entry& entry = report.devices.emplace_back(DevicesReport::Entry{device});
    if (!arguments.ceilings || !device.present || this_rank() != 0) continue;
    limit_memory(device.id, arguments.memory_limit);
    entry.ceilings = ceilings_of(device.id);
  }
  return report;
}

}  // namespace topos::cli
