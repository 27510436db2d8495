#pragma once

#include "cli/arguments.hpp"
#include "topos/model.hpp"

namespace topos::cli {

/// The length of every dynamic dimension that nothing else fixes.
std::int64_t batch_of(const io::Model& model, const Arguments& arguments);

/// Symbolic inputs of the shapes that `--shape` gives. The rest follow from those and the batch.
io::NamedTensors symbolic_inputs(const io::Model& model, const Arguments& arguments);

}  // namespace topos::cli
