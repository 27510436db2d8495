#pragma once

// Operations that build, join, pick and reorder elements. Indices may have any integer dtype, and
// those that are returned are i64.

#include <cstdint>
#include <vector>

#include "topos/api.hpp"
#include "topos/ops.hpp"
#include "topos/tree.hpp"

namespace topos {

/// 0, 1, ..., `length - 1`. Inside a jitted function, a long one takes no memory.
TOPOS_API Tensor iota(std::int64_t length, DType dtype = DType::i64);

/// Joins tensors that differ only in the length of `axis`.
TOPOS_API Tensor concatenate(const std::vector<Tensor>& tensors, int axis = 0);
/// Joins tensors of one shape along a new axis.
TOPOS_API Tensor stack(const std::vector<Tensor>& tensors, int axis = 0);

/// Surrounds `x` with the scalar `value`. There is one `Padding` for each axis, and none is
/// negative.
TOPOS_API Tensor pad(const Tensor& x, const std::vector<Padding>& padding,
                     const Operand& value = 0);

/// What becomes of an index that is negative, or not below the length of its axis.
enum class OutOfRange : std::uint8_t {
  /// A RequireError that names the first such index.
  error,
  /// It names the nearest position that exists.
  clamp,
  /// It reads a zero, or writes nothing.
  zero,
};

/// Replaces `axis` by the axes of `indices`, each of which picks a position along it.
TOPOS_API Tensor take(const Tensor& x, const Tensor& indices, int axis = 0,
                      OutOfRange policy = OutOfRange::error);

/// The result has the shape of `indices`, which is that of `x` on every other axis. Each element is
/// read at its own coordinates, with the index in place of the one on `axis`.
TOPOS_API Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis,
                                 OutOfRange policy = OutOfRange::error);

/// `x` with `updates` written where `take(x, indices, axis)` would read, and of that shape. Of
/// updates to one position, the last in row-major order stays.
TOPOS_API Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates,
                         int axis = 0, OutOfRange policy = OutOfRange::error);

/// The same, but each position adds its updates to the element of `x`, in row-major order.
TOPOS_API Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates,
                             int axis = 0, OutOfRange policy = OutOfRange::error);

/// `length` positions of `axis` from the integer scalar `start`. They must all exist.
TOPOS_API Tensor dynamic_slice(const Tensor& x, int axis, const Tensor& start, std::int64_t length);
/// `x` with `update` in place of such a slice.
TOPOS_API Tensor dynamic_update(const Tensor& x, int axis, const Tensor& start,
                                const Tensor& update);

enum class SortOrder : std::uint8_t { ascending, descending };

// Sorting is stable in both orders. -0 is below +0, and NaN is above everything.

TOPOS_API Tensor argsort(const Tensor& x, int axis = -1, SortOrder order = SortOrder::ascending);
TOPOS_API Tensor sort(const Tensor& x, int axis = -1, SortOrder order = SortOrder::ascending);

struct TopK {
  Tensor values;
  Tensor indices;
  TOPOS_FIELDS(values, indices)
};

/// The first `k` positions of `sort` and `argsort`.
TOPOS_API TopK top_k(const Tensor& x, std::int64_t k, int axis = -1,
                     SortOrder order = SortOrder::descending);

}  // namespace topos
