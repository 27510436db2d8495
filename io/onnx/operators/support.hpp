#pragma once

// What the operators share.

#include <string_view>

#include "core/ops/support.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "io/onnx/operators/call.hpp"
#include "io/onnx/operators/table.hpp"
#include "topos/statistics.hpp"

namespace topos::io::onnx {

using detail::fail;
using detail::map_to_vector;

/// Throws InputError for a sequence.
Tensor as_tensor(const Value& value);

// These read a tensor that is not traced, such as an input whose Use is `known`.

Integers read_integers(const Tensor& tensor);
Reals read_reals(const Tensor& tensor);
std::int64_t read_integer(const Tensor& tensor);
double read_real(const Tensor& tensor);

/// True for a tensor of one element that can be read now.
bool is_known_number(const Tensor& tensor);

/// Counts an axis from the first. Throws InputError if there is no such axis, or one is repeated.
int to_axis(std::int64_t axis, int rank);
Axes to_axes(const Integers& axes, int rank);
/// `first`, ..., `last - 1`.
Axes axes_between(int first, int last);

/// The lengths of the axes from `first` up to `last`.
Integers lengths_between(const Tensor& x, int first, int last);
Integers joined(std::initializer_list<Integers> parts);
std::int64_t product_of(const Integers& lengths);

void check_rank(const Tensor& x, int least, int most = std::numeric_limits<int>::max());
void check_count(std::string_view what, std::size_t found, std::size_t expected);

/// Of a pad, stride or the like, so that arithmetic on lengths cannot overflow.
inline constexpr std::int64_t kLargestArgument = std::int64_t{1} << 31;

/// Throws unless `value` is from `least` to kLargestArgument.
std::int64_t bounded(std::string_view what, std::int64_t value, std::int64_t least);

/// A tensor of one element, as a scalar.
Tensor as_scalar(const Tensor& x);
/// `x` as a matrix whose rows are its axes before `axis`.
Tensor as_matrix(const Tensor& x, int axis);
/// A vector, shaped to broadcast along `axis` of `rank` axes.
Tensor along_axis(const Tensor& vector, int axis, int rank);
/// Each element's position on `axis`, shaped to broadcast against `shape`.
Tensor positions(const Shape& shape, int axis);

using detail::widened;
using detail::with_axis;

/// The value that no element of `dtype` is below, or above, as a scalar.
Tensor lowest_of(DType dtype);
Tensor highest_of(DType dtype);

/// An operator that is one operation on its input.
Lower unary(Tensor (*operation)(const Tensor&));
/// An operator that is a formula in its `widened` first input.
Lower formula(Tensor (*of)(Call&, const Tensor&));

}  // namespace topos::io::onnx
