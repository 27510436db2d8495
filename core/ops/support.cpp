#include "core/ops/support.hpp"

#include <limits>
#include <numeric>

#include "core/tensor/dispatch.hpp"
#include "core/tensor/float_mode.hpp"
#include "kernels/math/cast.hpp"

namespace topos::detail {
namespace {

template <class T, class Number>
T convert(std::string_view operation, Number number, DType dtype) {
  if constexpr (math::Integer<T> || math::Boolean<T>) {
    if constexpr (math::Floating<Number>) {
      fail(
          "{}: the floating number {} cannot take the dtype {}; cast the tensor, or give an "
          "integer",
          operation, number, dtype);
    } else if (std::cmp_not_equal(+static_cast<T>(number), number)) {
      fail("{}: the number {} does not fit the dtype {}", operation, number, dtype);
    }
  }
  return math::cast<T>(number);
}

}  // namespace

void check_same_dtype(std::string_view operation, DType first, DType second) {
  if (first != second) {
    fail("{}: one operand is {} and another is {}; cast one of them", operation, first, second);
  }
}

void check_channel_vector(std::string_view operation, const Tensor& x, int axis,
                          const Tensor& vector) {
  kFloats.check(operation, x.dtype());
  const std::int64_t length = x.shape()[resolve_axis(operation, axis, x.shape())];
  if (vector.dtype() != compute_dtype(x.dtype()))
    check_same_dtype(operation, x.dtype(), vector.dtype());
  if (vector.shape() != Shape{length}) {
    fail("{}: a vector has the shape {}; expected [{}], to match axis {} of {}", operation,
         vector.shape(), length, axis, x.shape());
  }
}

Tensor widened(const Tensor& x) { return cast(x, compute_dtype(x.dtype())); }

Tensor saturated_i64(const Tensor& integers) {
  constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
  return cast(integers.dtype() == DType::u64 ? minimum(integers, kLargest) : integers, DType::i64);
}

Operand neutral_term(DType dtype) { return is_floating(dtype) ? Operand(-0.0) : Operand(0); }

Tensor additive_identity(const Form& form) {
  return full(form.shape, neutral_term(form.dtype), form.dtype);
}

Tensor to_tensor(std::string_view operation, const Operand& operand, DType dtype) {
  const IeeeMode mode;
  const auto from_number = [&](auto number) {
    auto buffer = std::make_shared<HostBuffer>(size_of(dtype));
    dispatch(dtype, [&]<class T>(T) { *buffer->data<T>() = convert<T>(operation, number, dtype); });
    return host_tensor(dtype, {}, std::move(buffer));
  };
  const auto from_tensor = [&](const Tensor& tensor) {
    check_same_dtype(operation, dtype, tensor.dtype());
    return tensor;
  };
  return std::visit(Overloaded{from_tensor, from_number}, Handles::value(operand));
}

Tensor along_axis(const Tensor& x, int axis, int rank) {
  return reshape(x, with_axis(std::vector<std::int64_t>(rank, 1), axis, x.shape()));
}

Tensor move_axis(const Tensor& x, int from, int to) {
  Axes order = all_axes(x);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Tensor pad_axis(const Tensor& x, int axis, Padding padding, const Operand& fill) {
  std::vector<Padding> all(x.rank());
  all[axis] = padding;
  return pad(x, all, fill);
}

Axes all_axes(const Tensor& x) {
  Axes axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace topos::detail
