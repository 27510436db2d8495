#include <array>

#include "backends/cpu/ceilings.hpp"
#include "backends/cpu/cpu.hpp"
#include "backends/cpu/reference/reference.hpp"
#include "backends/gpu/backend.hpp"
#include "backends/gpu/offline.hpp"
#include "backends/gpu/runtime/ceilings.hpp"

namespace topos::detail {
namespace {

constexpr BackendFamily gpu_family(DeviceKind kind) {
  return {kind, gpu::list_devices, gpu::open_device, gpu::has_card, gpu::link_maker};
}

}  // namespace

std::span<const BackendFamily> backends() {
  static constexpr std::array kFamilies{
      BackendFamily{DeviceKind::reference, reference::list, reference::open},
      BackendFamily{DeviceKind::cpu, cpu::list, cpu::open},
      gpu_family(DeviceKind::cuda),
      gpu_family(DeviceKind::hip),
      gpu_family(DeviceKind::emu32),
      gpu_family(DeviceKind::emu64),
      BackendFamily{DeviceKind::offline, gpu::list_offline, gpu::open_offline},
  };
  return kFamilies;
}

std::optional<Ceilings> measure_ceilings(DeviceId device) {
  if (device.kind() == DeviceKind::cpu) return cpu::ceilings();
  auto* const card = dynamic_cast<gpu::GpuBackend*>(&backend_of(device));
  if (card == nullptr) return std::nullopt;
  return gpu::ceilings(card->context());
}

}  // namespace topos::detail
