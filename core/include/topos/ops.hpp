#pragma once

// Operations on dense tensors, with NumPy's names and broadcasting. Two dtypes never mix: `cast`
// one of them. Every function throws InputError for a dtype or shape that it does not take.

#include <cstdint>
#include <string_view>

#include "topos/api.hpp"
#include "topos/operand.hpp"

namespace topos {

// Creation

/// Each element is `value`: a number, or a tensor of `dtype` that broadcasts to `shape`.
TOPOS_API Tensor full(const Shape& shape, const Operand& value, DType dtype = DType::f32);
TOPOS_API Tensor zeros(const Shape& shape, DType dtype = DType::f32);
TOPOS_API Tensor ones(const Shape& shape, DType dtype = DType::f32);

// Arithmetic. Integers wrap, and their division truncates.

TOPOS_API Tensor operator+(const Operand& a, const Operand& b);
TOPOS_API Tensor operator-(const Operand& a, const Operand& b);
TOPOS_API Tensor operator*(const Operand& a, const Operand& b);
TOPOS_API Tensor operator/(const Operand& a, const Operand& b);
TOPOS_API Tensor operator-(const Tensor& x);
/// The remainder with the sign of `b`.
TOPOS_API Tensor remainder(const Operand& a, const Operand& b);
/// The remainder with the sign of `a`.
TOPOS_API Tensor fmod(const Operand& a, const Operand& b);
/// `a * b + c` with one rounding.
TOPOS_API Tensor fma(const Operand& a, const Operand& b, const Operand& c);
TOPOS_API Tensor abs(const Tensor& x);
/// -1, 0 or 1. A zero or a NaN stays as it is.
TOPOS_API Tensor sign(const Tensor& x);

// These four propagate NaN, and order -0 below +0.

TOPOS_API Tensor maximum(const Operand& a, const Operand& b);
TOPOS_API Tensor minimum(const Operand& a, const Operand& b);
TOPOS_API Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);
TOPOS_API Tensor relu(const Tensor& x);

// Floating point only

TOPOS_API Tensor sqrt(const Tensor& x);
TOPOS_API Tensor floor(const Tensor& x);
TOPOS_API Tensor ceil(const Tensor& x);
TOPOS_API Tensor trunc(const Tensor& x);
/// Halves round to even.
TOPOS_API Tensor round(const Tensor& x);
TOPOS_API Tensor exp(const Tensor& x);
TOPOS_API Tensor expm1(const Tensor& x);
TOPOS_API Tensor log(const Tensor& x);
TOPOS_API Tensor log1p(const Tensor& x);
TOPOS_API Tensor tanh(const Tensor& x);
TOPOS_API Tensor sigmoid(const Tensor& x);
TOPOS_API Tensor erf(const Tensor& x);
TOPOS_API Tensor sin(const Tensor& x);
TOPOS_API Tensor cos(const Tensor& x);
TOPOS_API Tensor tan(const Tensor& x);
TOPOS_API Tensor atan2(const Operand& y, const Operand& x);
/// Also takes integers.
TOPOS_API Tensor pow(const Operand& base, const Operand& exponent);

// Comparisons give bool. The bit operators are also the logic of bool.

TOPOS_API Tensor operator==(const Operand& a, const Operand& b);
TOPOS_API Tensor operator!=(const Operand& a, const Operand& b);
TOPOS_API Tensor operator<(const Operand& a, const Operand& b);
TOPOS_API Tensor operator<=(const Operand& a, const Operand& b);
TOPOS_API Tensor operator>(const Operand& a, const Operand& b);
TOPOS_API Tensor operator>=(const Operand& a, const Operand& b);
TOPOS_API Tensor operator&(const Operand& a, const Operand& b);
TOPOS_API Tensor operator|(const Operand& a, const Operand& b);
TOPOS_API Tensor operator^(const Operand& a, const Operand& b);
TOPOS_API Tensor operator~(const Tensor& x);
/// Shifts take integers. A count that is negative, or the width or more, shifts every bit out.
TOPOS_API Tensor left_shift(const Operand& x, const Operand& count);
/// A signed integer keeps its sign.
TOPOS_API Tensor right_shift(const Operand& x, const Operand& count);
/// `a` where the bool `condition` holds, else `b`. One of `a` and `b` must be a tensor.
TOPOS_API Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

/// Converts each element. Floating point to integer saturates, and NaN gives 0.
TOPOS_API Tensor cast(const Tensor& x, DType dtype);
/// Reads each element's bits as another dtype of the same size. Neither may be bool.
TOPOS_API Tensor bitcast(const Tensor& x, DType dtype);
/// `x`, but a constant to every derivative.
TOPOS_API Tensor detach(const Tensor& x);

// Views. They move no data: see layouts.hpp.

/// The same elements in row-major order. No length is inferred.
TOPOS_API Tensor reshape(const Tensor& x, const Shape& shape);
/// Reverses the order of the axes.
TOPOS_API Tensor transpose(const Tensor& x);
/// Axis i of the result is axis `order[i]` of `x`.
TOPOS_API Tensor transpose(const Tensor& x, const Axes& order);
/// Repeats `x` along new leading axes, and along those of length 1.
TOPOS_API Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// Positions `start`, `start + step`, ... below `stop` on one axis. As in Python, a negative
/// position counts from the end, and the range is clamped to the axis. `step` is positive.
TOPOS_API Tensor slice(const Tensor& x, int axis, std::int64_t start, std::int64_t stop,
                       std::int64_t step = 1);
/// Reverses one axis.
TOPOS_API Tensor flip(const Tensor& x, int axis);

// Reductions, over all axes or over those given. The result has the dtype of `x`.

struct ReduceOptions {
  /// Leaves each reduced axis in the result, with length 1.
  bool keepdims = false;
};

TOPOS_API Tensor sum(const Tensor& x);
TOPOS_API Tensor sum(const Tensor& x, const Axes& axes, ReduceOptions options = {});
TOPOS_API Tensor prod(const Tensor& x);
TOPOS_API Tensor prod(const Tensor& x, const Axes& axes, ReduceOptions options = {});
/// `max` and `min` propagate NaN, and have no value over an empty axis.
TOPOS_API Tensor max(const Tensor& x);
TOPOS_API Tensor max(const Tensor& x, const Axes& axes, ReduceOptions options = {});
TOPOS_API Tensor min(const Tensor& x);
TOPOS_API Tensor min(const Tensor& x, const Axes& axes, ReduceOptions options = {});
/// `any` and `all` take bool.
TOPOS_API Tensor any(const Tensor& x);
TOPOS_API Tensor any(const Tensor& x, const Axes& axes, ReduceOptions options = {});
TOPOS_API Tensor all(const Tensor& x);
TOPOS_API Tensor all(const Tensor& x, const Axes& axes, ReduceOptions options = {});

/// The matrix product. Leading axes broadcast, and a vector is a row on the left or a column on
/// the right.
TOPOS_API Tensor matmul(const Tensor& left, const Tensor& right);

/// Checks, when the program runs, that every element of the bool `condition` holds. Otherwise a
/// RequireError with `message` and the first failing element is thrown, no later than the first
/// read of one of the program's results.
TOPOS_API void require(const Tensor& condition, std::string_view message);

}  // namespace topos
