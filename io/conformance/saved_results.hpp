#pragma once

// Results that are saved for a later check. A safetensors file records what they came from, by
// content, so the model may move and the device may differ.

#include <filesystem>

#include "io/formats/binary.hpp"
#include "topos/api.hpp"
#include "topos/model.hpp"

namespace topos::io {

struct Origin {
  const Model& model;
  /// What the model was loaded from.
  std::filesystem::path source;
  const NamedTensors& inputs;
};

/// As `save_tensors`.
TOPOS_API void save_results(const std::filesystem::path& path, const NamedTensors& results,
                            const Origin& origin);

struct SavedResults {
  TensorReaders readers;
  bool records_origin = false;
};

/// Throws InputError if the file records another origin or another numerics version, or if it has
/// been altered since.
TOPOS_API SavedResults open_results(const Source& source, const Origin& origin);

}  // namespace topos::io
