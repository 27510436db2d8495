#pragma once

#include "core/runtime/backend.hpp"

namespace topos::detail::cpu {

std::vector<DeviceInfo> list(DeviceKind kind);
std::unique_ptr<Backend> open(DeviceId device);

}  // namespace topos::detail::cpu
