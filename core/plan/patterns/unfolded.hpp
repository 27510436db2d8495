#pragma once

#include "core/plan/patches.hpp"
#include "core/plan/pattern.hpp"

namespace topos::detail {

/// An operand that reads sliding windows. Any views may stand between its pad, its unfolds and its
/// reader, so the order in which they were written does not matter.
struct Unfolded {
  /// The rows of the matrix that the reader sees.
  struct Rows {
    std::int64_t width;
    /// Whether each must be exactly one window.
    bool are_windows = false;
  };

  ValueId image;
  /// The scalar that pads it.
  std::optional<ValueId> fill;
  /// The dtypes that the windows are cast to, in turn.
  std::vector<DType> casts;
  /// Without its `fill`.
  Patches patches;

  /// What `access` to `operand` reads, if it is windows. `notes` learns of a near match.
  static std::optional<Unfolded> find(const Graph& graph, ValueId operand, const Access& access,
                                      Rows rows, std::vector<std::string>& notes);
  /// The image, and its patches with their fill.
  std::pair<Expression, Patches> load(StepBuilder& builder) const;
};

}  // namespace topos::detail
