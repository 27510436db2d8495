#pragma once

#include <optional>

#include "topos/api.hpp"
#include "topos/model.hpp"

namespace topos::io {

/// A model that takes these inputs and gives the witnesses of the results that say nothing, if they
/// have any. See core/check/witnesses.hpp.
TOPOS_API std::optional<Model> witness_model(const Model& model, const NamedTensors& inputs);

}  // namespace topos::io
