#include "core/dispatch/prepared.hpp"

#include "core/shard/device_program.hpp"

namespace topos::detail {

Prepared::Prepared(const ClosedProgram& closed, Numerics numerics,
                   std::optional<DeviceId> substitute) {
  const std::vector<DeviceId> devices = devices_of(*closed.program);
  if (devices.size() > 1 || (devices.size() == 1 && devices.front().rank())) {
    on_several_ = ShardedProgram::prepare(closed, numerics, substitute);
    return;
  }
  const DeviceId device = substitute        ? *substitute
                          : devices.empty() ? default_device()
                                            : devices.front();
  // The reference runs every equation, and so checks the devices that do not.
  on_one_.emplace(
      closed, device, numerics,
      device.kind() == DeviceKind::reference ? CommonWork::repeated : CommonWork::merged);
}

}  // namespace topos::detail
