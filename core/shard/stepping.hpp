#pragma once

#include <span>
#include <vector>

#include "core/program/program.hpp"

namespace topos::detail {

/// Steps through a loop from the host, on the shards of its operands that `device` holds.
/// `results` are the forms of that device's shards of the results. `agreed` gives the one value,
/// for all devices, of the count or the guard.
std::vector<Tensor> step_through(const Scan& scan, std::vector<Tensor> operands,
                                 std::span<const Form> results, DeviceId device,
                                 FunctionRef<Tensor(const Tensor&)> agreed,
                                 FunctionRef<std::vector<Tensor>(std::vector<Tensor>)> step);

}  // namespace topos::detail
