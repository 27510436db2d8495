#pragma once

// What a device can do at best, measured with bare loops that use none of its kernels.

#include <cstdint>
#include <optional>

#include "core/tensor/function_ref.hpp"
#include "topos/api.hpp"
#include "topos/device.hpp"

namespace topos::detail {

/// Each is for one second. A multiply-add is two operations.
struct Ceilings {
  double f32_operations = 0;
  double f64_operations = 0;
  double bytes = 0;
};

/// It keeps the device busy for a fraction of a second, within the limits on threads and memory.
/// The reference and the offline devices have none. Defined in backends/.
TOPOS_API std::optional<Ceilings> measure_ceilings(DeviceId device);

/// The most rounds a second of any trial, since other work on the machine only ever lowers a rate.
/// `seconds_of` does so many rounds, and gives the time that they took.
double best_rate(FunctionRef<double(std::int64_t rounds)> seconds_of);

}  // namespace topos::detail
