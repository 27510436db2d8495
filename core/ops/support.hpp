#pragma once

// What the operations share.

#include <string_view>

#include "core/ops/primitives.hpp"
#include "core/ops/rules.hpp"
#include "core/ops/to_tensor.hpp"
#include "core/program/checks.hpp"
#include "core/program/placing.hpp"
#include "core/program/trace.hpp"
#include "core/tensor/axes.hpp"
#include "core/tensor/fail.hpp"
#include "topos/api.hpp"
#include "topos/ops.hpp"
#include "topos/windows.hpp"

namespace topos::detail {

/// Whether two shapes are the same on every axis but `axis`, which `a` has.
inline bool agree_but_on(int axis, const Shape& a, const Shape& b) {
  return a.rank() == b.rank() && with_axis(a, axis, {}) == with_axis(b, axis, {});
}

/// Throws InputError unless the two are the same.
void check_same_dtype(std::string_view operation, DType first, DType second);

/// Throws InputError unless `x` is floating, and `vector` has an element for each position of
/// `axis`, in the dtype of `x` or in its compute dtype.
void check_channel_vector(std::string_view operation, const Tensor& x, int axis,
                          const Tensor& vector);

/// `x` in its compute dtype.
TOPOS_API Tensor widened(const Tensor& x);

/// Integers as i64. A u64 that is too large becomes the largest, and not a negative number.
Tensor saturated_i64(const Tensor& integers);

/// What adds nothing to any sum, not even to -0.
Operand neutral_term(DType dtype);
Tensor additive_identity(const Form& form);

/// `result` committed to where `source` is, for a result that does not depend on its elements.
Tensor placed_like(const Tensor& source, const Tensor& result);

/// `x` committed to the devices of `placement`, sharded where that suits the sharding of `x`.
Tensor narrowed(const Tensor& x, const Placement& placement);

/// Throws InputError unless the two factors have one numeric dtype and the same inner length.
void check_factors(const Form& left, const Form& right);

/// Checks, when the program runs, that the i64 `indices` are all `inside` an axis of `length`.
void require_indices(std::string_view operation, const Tensor& inside, const Tensor& indices,
                     std::int64_t length);

/// Checks, when the program runs, that the bool scalar `holds`. The message has a subject, and
/// quotes the i64 scalar `value`.
void require_scalar(Message message, const Tensor& holds, const Tensor& value);

/// The maximum over the `axes` of a pool's windows. Of equal values that are no padding, the
/// derivative follows the first.
Tensor first_maximum(const Tensor& windows, const Axes& axes, std::vector<Taps> taps);

/// `x - largest`, where `largest` is the maximum of a row of `x`: the exponents of a softmax. An
/// element of +infinity gives 0, so the row takes its limit. No derivative passes through
/// `largest`.
Tensor below_largest(const Tensor& x, const Tensor& largest);

/// Whether one of `axes` is split among devices.
bool is_split_along(const Tensor& x, const Axes& axes);

/// The vector `x` as a tensor of `rank` that varies along `axis` alone.
TOPOS_API Tensor along_axis(const Tensor& x, int axis, int rank);

/// `x` with axis `from` at `to`, and the others in their order.
TOPOS_API Tensor move_axis(const Tensor& x, int from, int to);

/// `take` with no check: an index that is out of range names the nearest position.
inline Tensor pick(const Tensor& x, const Tensor& indices, int axis = 0) {
  return take(x, indices, axis, OutOfRange::clamp);
}

/// `x` with `fill` before and after one axis.
Tensor pad_axis(const Tensor& x, int axis, Padding padding, const Operand& fill = 0);

/// Every axis of `x`.
Axes all_axes(const Tensor& x);

}  // namespace topos::detail
