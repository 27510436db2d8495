#include <array>

#include "backends/cpu/cpu.hpp"
#include "backends/cpu/reference/reference.hpp"

namespace topos::detail {

std::span<const BackendFamily> backends() {
  static constexpr std::array kFamilies{
      BackendFamily{DeviceKind::reference, reference::list, reference::open},
      BackendFamily{DeviceKind::cpu, cpu::list, cpu::open},
  };
  return kFamilies;
}

}  // namespace topos::detail
