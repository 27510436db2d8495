#pragma once

#include <span>
#include <vector>

#include "core/program/program.hpp"

namespace topos::io {

/// Records a program without calls in the open trace. Backends trust the indices of gathers and
/// scatters, the counts of scans and the positions of branches, and a file can hold any. So each
/// is clamped here, unless the program is seen to keep it in range, as most traced ones are.
std::vector<Tensor> replay_safely(const detail::ClosedProgram& closed,
                                  std::span<const Tensor> arguments);

}  // namespace topos::io
