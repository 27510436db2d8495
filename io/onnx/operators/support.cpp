#include "io/onnx/operators/support.hpp"

#include <algorithm>
#include <numeric>

#include "core/tensor/state.hpp"
#include "io/formats/limits.hpp"
#include "io/tracing/on_host.hpp"

namespace topos::io::onnx {

namespace {

template <class T>
std::vector<T> read_list(const Tensor& tensor) {
  constexpr std::int64_t kLongestList = 1 << 16;
  if (tensor.shape().elements() > kLongestList)
    fail("expected a list of at most {} numbers, found {}", kLongestList, tensor.shape());
  return cast_on_host(tensor, kDTypeOf<T>).template to_vector<T>();
}

}  // namespace

Tensor as_tensor(const Value& value) {
  if (std::holds_alternative<Sequence>(value)) fail("expected a tensor, found a sequence");
  return std::get<Tensor>(value);
}

Integers read_integers(const Tensor& tensor) {
  if (is_floating(tensor.dtype())) fail("expected integers, found {}", tensor.dtype());
  return read_list<std::int64_t>(tensor);
}

Reals read_reals(const Tensor& tensor) { return read_list<double>(tensor); }

std::int64_t read_integer(const Tensor& tensor) {
  check_count("element", tensor.shape().elements(), 1);
  return read_integers(tensor).front();
}

double read_real(const Tensor& tensor) {
  check_count("element", tensor.shape().elements(), 1);
  return read_reals(tensor).front();
}

bool is_known_number(const Tensor& tensor) {
  return tensor.shape().elements() == 1 && !detail::is_traced(tensor);
}

int to_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("there is no axis {} among {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes to_axes(const Integers& axes, int rank) {
  io::check_rank(rank);
  Axes resolved;
  for (const std::int64_t given : axes) {
    const int axis = to_axis(given, rank);
    if (std::ranges::count(resolved, axis) > 0) {
      fail("axis {} is named twice in [{}]", axis, fmt::join(axes, ", "));
    }
    resolved.push_back(axis);
  }
  return resolved;
}

Axes axes_between(int first, int last) {
  Axes axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Integers lengths_between(const Tensor& x, int first, int last) {
  return map_to_vector(axes_between(first, last), [&](int axis) { return x.shape()[axis]; });
}

Integers joined(std::initializer_list<Integers> parts) {
  Integers whole;
  for (const Integers& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

std::int64_t product_of(const Integers& lengths) { return Shape(lengths).elements(); }

void check_rank(const Tensor& x, int least, int most) {
  if (x.rank() < least) fail("expected {} axes or more, found {}", least, x.shape());
  if (x.rank() > most) fail("expected at most {} axes, found {}", most, x.shape());
}

void check_count(std::string_view what, std::size_t found, std::size_t expected) {
  if (found != expected) fail("expected {} {}, found {}", expected, what, found);
}

std::int64_t bounded(std::string_view what, std::int64_t value, std::int64_t least) {
  if (value < least || value > kLargestArgument) {
    fail("expected {} from {} to {}, found {}", what, least, kLargestArgument, value);
  }
  return value;
}

Tensor as_scalar(const Tensor& x) { return reshape(x, Shape()); }

Tensor as_matrix(const Tensor& x, int axis) {
  return reshape(
      x, {product_of(lengths_between(x, 0, axis)), product_of(lengths_between(x, axis, x.rank()))});
}

Tensor along_axis(const Tensor& vector, int axis, int rank) {
  check_rank(vector, 1, 1);
  Integers lengths(rank - axis, 1);
  lengths.front() = vector.shape()[0];
  return reshape(vector, lengths);
}

Tensor positions(const Shape& shape, int axis) {
  return along_axis(iota(shape[axis]), axis, shape.rank());
}

// A cast to an integer saturates.

Tensor lowest_of(DType dtype) {
  return dtype == DType::boolean ? scalar(false)
                                 : cast(scalar(-std::numeric_limits<double>::infinity()), dtype);
}

Tensor highest_of(DType dtype) {
  return cast(scalar(std::numeric_limits<double>::infinity()), dtype);
}

Lower unary(Tensor (*operation)(const Tensor&)) {
  return [operation](Call& call) { return operation(call.input(0)); };
}

Lower formula(Tensor (*of)(Call&, const Tensor&)) {
  return [of](Call& call) {
    const Tensor x = call.input(0);
    return cast(of(call, widened(x)), x.dtype());
  };
}

}  // namespace topos::io::onnx
