#pragma once

#include <optional>
#include <vector>

#include "core/program/program.hpp"
#include "topos/api.hpp"
#include "topos/check.hpp"

namespace topos::detail {

/// The first `count` equations, giving all that the rest of the program needs of them, the latest
/// first. Nothing else becomes an output, so the work before it is fused much as it was.
TOPOS_API ClosedProgram beginning(const ClosedProgram& closed, std::size_t count);

/// The program's dense results, as one plan on `device`.
TOPOS_API std::vector<Tensor> results_on(DeviceId device, Numerics numerics,
                                         const ClosedProgram& closed,
                                         const std::vector<Tensor>& arguments);

/// Bisects the program, running its beginnings on `device` and on the reference. Gives nothing if
/// the two agree on the whole.
TOPOS_API std::optional<Divergence> find_divergence(const ClosedProgram& closed,
                                                    const std::vector<Tensor>& arguments,
                                                    DeviceId device, Numerics numerics);

}  // namespace topos::detail
