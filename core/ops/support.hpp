#pragma once

// What the operations share.

#include <optional>
#include <span>
#include <string_view>

#include "core/ops/primitives.hpp"
#include "core/ops/rules.hpp"
#include "core/program/placing.hpp"
#include "core/program/trace.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {

/// No Shape has a longer axis, so sums of a few lengths up to this cannot overflow.
inline constexpr std::int64_t kLongestAxis = std::int64_t{1} << 59;

/// A set of dtypes that an operation takes.
struct Accepts {
  bool boolean, integer, floating;
  std::string_view description;

  bool has(DType dtype) const {
    return is_floating(dtype) ? floating : is_integer(dtype) ? integer : boolean;
  }
  /// Throws InputError unless `dtype` is in the set.
  void check(std::string_view operation, DType dtype) const;
};

inline constexpr Accepts kAnyDType{true, true, true, "any dtype"};
inline constexpr Accepts kNumbers{false, true, true, "an integer or floating dtype"};
inline constexpr Accepts kFloats{false, false, true, "a floating dtype"};
inline constexpr Accepts kIntegers{false, true, false, "an integer dtype"};
inline constexpr Accepts kBitFields{true, true, false, "an integer dtype or bool"};
inline constexpr Accepts kBooleans{true, false, false, "bool"};

/// Throws InputError unless the two are the same.
void check_same_dtype(std::string_view operation, DType first, DType second);

/// f16 and bf16 compute in f32.
constexpr DType compute_dtype(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 ? DType::f32 : dtype;
}

/// Products of 8-bit integers also compute wider. They wrap to the same value.
constexpr DType product_dtype(DType dtype) {
  return dtype == DType::i8 || dtype == DType::u8 ? DType::i32 : compute_dtype(dtype);
}

/// `x` in its compute dtype.
Tensor widened(const Tensor& x);

/// Integers as i64. A u64 that is too large becomes the largest, and not a negative number.
Tensor saturated_i64(const Tensor& integers);

/// What adds nothing to any sum, not even to -0.
Operand neutral_term(DType dtype);

/// `result` committed to where `source` is, for a result that does not depend on its elements.
Tensor placed_like(const Tensor& source, const Tensor& result);

/// `x` committed to the devices of `placement`, with those of its cuts that suit the cuts of `x`.
Tensor narrowed(const Tensor& x, const Placement& placement);

/// Throws InputError unless the two factors have one numeric dtype and the same inner length.
void check_factors(const Form& left, const Form& right);

/// Checks, when the program runs, that the i64 `indices` are all `inside` an axis of `length`.
void require_indices(std::string_view operation, const Tensor& inside, const Tensor& indices,
                     std::int64_t length);

/// The same for a circuit's sources, along the last axis. See `Message::of_sources`.
void require_sources(const Tensor& inside, const Tensor& found, std::string declarations);

/// Checks, when the program runs, that the bool scalar `holds`. The message has a subject, and
/// quotes the i64 scalar `value`.
void require_scalar(Message message, const Tensor& holds, const Tensor& value);

/// The maximum over the `axes` of a pool's windows. Of equal values that are no padding, the
/// derivative follows the first.
Tensor first_maximum(const Tensor& windows, const Axes& axes, std::vector<Taps> taps);

/// The operand's tensor, or its number as a scalar of `dtype`.
Tensor to_tensor(std::string_view operation, const Operand& operand, DType dtype);

/// A shape seen as the axes before one, that axis, and the axes after it.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis);

  std::int64_t outer = 1, length, inner = 1;
};

/// `shape` with the axes of `lengths` in place of `axis`.
Shape with_axis(const Shape& shape, int axis, const Shape& lengths);

/// `shape` after a new axis of `length`.
Shape with_first_axis(const Shape& shape, std::int64_t length);

/// `shape` without the ascending `axes`, or with a length of 1 for each.
Shape reduced_shape(const Shape& shape, const Axes& axes, bool keepdims);

/// Whether one of `axes` is split among devices.
bool is_split_along(const Tensor& x, const Axes& axes);

/// The axes before the last two.
Shape batch_of(const Shape& shape);

/// The order that undoes a transposition.
Axes inverse_of(const Axes& order);

/// The vector `x` as a tensor of `rank` that varies along `axis` alone.
Tensor along_axis(const Tensor& x, int axis, int rank);

/// `x` with axis `from` at `to`, and the others in their order.
Tensor move_axis(const Tensor& x, int from, int to);

/// Every axis of `x`.
Axes all_axes(const Tensor& x);

/// NumPy's broadcast of two shapes, if they have one.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);

/// `axis` counted from the first. Throws InputError if `shape` has no such axis.
int resolve_axis(std::string_view operation, int axis, const Shape& shape);

/// The same for each of `axes`, which must be distinct.
Axes resolve_axes(std::string_view operation, const Axes& axes, const Shape& shape);

}  // namespace topos::detail
