#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor/state.hpp"

namespace topos::detail {

/// Where the elements of a view lie in its base.
struct Arrangement {
  /// One for each axis, unless it is blocked. That of an axis of length 1 is 0.
  std::vector<std::int64_t> strides;
  /// The position of the first element.
  std::int64_t offset = 0;
  /// If it is blocked: the lengths of a tile, along the last axes.
  std::vector<std::int64_t> tile;

  bool is_blocked() const { return !tile.empty(); }
  /// True if only its offset tells it from a plain tensor of this shape.
  bool is_row_major(const Shape& shape) const;

  bool operator==(const Arrangement&) const = default;
};

struct View {
  /// A vector, of data or symbolic. It ends at the view's last element and starts as near its first
  /// as the device's alignment allows, so views that differ only in where they start share a plan.
  Tensor base;
  Arrangement arrangement;
};

/// Null unless the tensor is a view.
inline const View* view_of(const Tensor& tensor) {
  const auto* view = std::get_if<ViewRef>(&Handles::state(tensor).content);
  return view != nullptr ? view->get() : nullptr;
}

/// The tensor that holds the memory: a view's base, or else the tensor itself.
inline const Tensor& base_of(const Tensor& tensor) {
  const View* view = view_of(tensor);
  return view != nullptr ? view->base : tensor;
}
const Tensor& base_of(Tensor&&) = delete;

inline bool is_symbolic(const Tensor& tensor) {
  return std::holds_alternative<Symbolic>(Handles::state(base_of(tensor)).content);
}

/// The positions that a strided tensor spans, counted from its first element.
struct Reach {
  std::int64_t lowest = 0, highest = 0;
};

/// For a shape that is not empty.
Reach reach_of(const Shape& shape, const std::vector<std::int64_t>& strides);

/// A tensor of `form` over the `elements` of `memory`. It is a view only if it has to be.
Tensor arranged(Form form, Content memory, std::int64_t elements, Arrangement arrangement);

/// A whole dense tensor, not traced, committed to `device`. It keeps its layout, unless that would
/// move the gaps between its elements too.
Tensor moved_to(const Tensor& tensor, DeviceId device);

}  // namespace topos::detail
