#pragma once

// Which of a folder's files are a network's layers, and in what order.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "topos/model.hpp"

namespace topos::io {

struct LayerFile {
  std::filesystem::path path;
  /// The last number in the name.
  std::optional<std::uint64_t> number;
  /// What stands before that number, and after it up to a dot.
  std::string series;

  std::string name() const { return path.filename().string(); }
  /// The N of one of the challenge's names, `n<N>-l<k>`.
  std::optional<std::int64_t> named_side() const;
};

/// In order. A file that continues the layers but cannot be read is an InputError, and any other
/// matrix that is left out is a warning.
std::vector<LayerFile> list_layers(const std::filesystem::path& folder,
                                   const ModelOptions& options);

/// A gap in the numbers is an InputError among the challenge's names, and else a warning.
void check_gaps(const std::filesystem::path& folder, std::span<const LayerFile> layers,
                const ModelOptions& options);

}  // namespace topos::io
