#pragma once

#include <vector>

#include "cli/arguments.hpp"
#include "cli/reports.hpp"
#include "topos/model.hpp"

namespace topos::cli {

/// A model, and inputs that fit it. Neither is placed on a device.
struct Workload {
  io::Model model;
  io::NamedTensors inputs;
  Subject subject;
};

Workload load_workload(const Arguments& arguments);

/// Results that `topos run --output` saved, in the order of the model's outputs.
struct Expected {
  std::vector<Tensor> results;
  /// Whether they are known to come from this model and these inputs.
  bool records_origin = false;
};

Expected load_expected(const io::Source& source, const Workload& workload);

/// A model's results in the order of its outputs.
std::vector<Tensor> in_order(const io::Model& model, const io::NamedTensors& results);

}  // namespace topos::cli
