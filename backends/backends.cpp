#include <array>

#include "backends/cpu/cpu.hpp"
#include "backends/cpu/reference/reference.hpp"
#include "backends/gpu/backend.hpp"

namespace topos::detail {

std::span<const BackendFamily> backends() {
  static constexpr std::array kFamilies{
      BackendFamily{DeviceKind::reference, reference::list, reference::open},
      BackendFamily{DeviceKind::cpu, cpu::list, cpu::open},
      BackendFamily{DeviceKind::cuda, gpu::list_devices, gpu::open_device},
      BackendFamily{DeviceKind::hip, gpu::list_devices, gpu::open_device},
      BackendFamily{DeviceKind::emu32, gpu::list_devices, gpu::open_device},
      BackendFamily{DeviceKind::emu64, gpu::list_devices, gpu::open_device},
  };
  return kFamilies;
}

}  // namespace topos::detail
