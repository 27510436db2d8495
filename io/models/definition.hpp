#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "topos/model.hpp"

namespace topos::io {

/// A sparse network, and the records that are generated for it.
struct NetworkSource {
  SparseNetwork network;
  /// Whether they are images, and not uniform numbers.
  bool takes_images = false;
  std::int64_t batch = 1024;
};

/// What each kind of model supplies. Model adds the checks, the placement and the jit.
struct ModelDefinition {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Uncommitted, so that they follow the inputs to any device.
  std::map<std::string, Model::Weight> weights;
  std::optional<NetworkSource> source;
  /// Whether `generate` gives stored inputs for the seed 0.
  bool keeps_inputs = false;
  /// The inputs whose elements `function` reads while it is traced, because they decide shapes.
  std::vector<std::string> shape_inputs;
  /// Takes inputs that match `inputs`.
  std::function<NamedTensors(const NamedTensors&)> function;
  /// Makes an input of this shape from a seed.
  std::function<Tensor(const Port&, const Shape&, std::uint64_t)> generate;
};

/// The library's way into a Model.
struct ModelAccess {
  static Model make(ModelDefinition definition, const ModelOptions& options) {
    return {std::move(definition), options};
  }
  static const ModelDefinition& definition(const Model& model);
};

}  // namespace topos::io
