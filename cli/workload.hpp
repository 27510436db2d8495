#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "cli/reports.hpp"
#include "topos/io.hpp"

namespace topos::cli {

/// A model, and inputs that fit it. Neither is placed on a device.
struct Workload {
  io::Model model;
  io::NamedTensors inputs;
  Subject subject;
};

Workload load_workload(const Arguments& arguments);

/// Results that `topos run --output` saved, under the names of the model's outputs.
io::NamedTensors load_expected(const io::Source& source, const Workload& workload);

/// A model's results in the order of its outputs.
std::vector<Tensor> in_order(const io::Model& model, const io::NamedTensors& results);

}  // namespace topos::cli
