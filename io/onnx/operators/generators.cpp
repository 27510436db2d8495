// Operators that make a tensor from attributes, shapes or positions.

#include <algorithm>
#include <cmath>

#include "io/onnx/dtypes.hpp"
#include "io/onnx/operators/support.hpp"
#include "io/tracing/on_host.hpp"

namespace topos::io::onnx {

namespace {

/// Longer than any tensor may be, and safe to convert and to add to.
constexpr std::int64_t kBeyondAnyLength = std::int64_t{1} << 60;

Tensor integer_list(const Integers& values) { return tensor(values, {std::ssize(values)}); }

Tensor lower_constant(Call& call) {
  if (const auto value = call.attribute<Tensor>("value")) return *value;
  if (const auto value = call.attribute<std::int64_t>("value_int")) return scalar(*value);
  if (const auto value = call.attribute<Integers>("value_ints")) return integer_list(*value);
  if (const auto value = call.attribute<double>("value_float")) return scalar<float>(*value);
  if (const auto value = call.attribute<Reals>("value_floats")) {
    return tensor<float>({value->begin(), value->end()}, {std::ssize(*value)});
  }
  fail("a constant without a numeric value is not supported");
}

Tensor lower_constant_of_shape(Call& call) {
  const Tensor value = call.attribute<Tensor>("value").value_or(scalar(0.0F));
  return broadcast_to(as_scalar(value), read_integers(call.input(0)));
}

Tensor lower_shape(Call& call) {
  const Tensor x = call.input(0);
  const auto end_of_range = [&](std::string_view name, int otherwise) {
    const std::int64_t given = call.integer(name, otherwise);
    return std::clamp<std::int64_t>(given < 0 ? given + x.rank() : given, 0, x.rank());
  };
  return integer_list(lengths_between(x, end_of_range("start", 0), end_of_range("end", x.rank())));
}

/// The difference of two i64 values always fits u64.
std::int64_t whole_steps(std::int64_t start, std::int64_t limit, std::int64_t delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  const auto distance = [](std::int64_t a, std::int64_t b) {
    return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
  };
  const std::uint64_t steps = (distance(start, limit) - 1) / distance(delta, 0) + 1;
  return std::min<std::uint64_t>(steps, kBeyondAnyLength);
}

std::int64_t real_steps(double start, double limit, double delta) {
  const double steps = std::ceil((limit - start) / delta);
  if (std::isnan(steps)) fail("no range runs from {} to {} by {}", start, limit, delta);
  return static_cast<std::int64_t>(std::clamp<double>(steps, 0, kBeyondAnyLength));
}

Tensor lower_range(Call& call) {
  const Tensor start = call.input(0);
  const Tensor limit = call.input(1);
  const Tensor delta = call.input(2);
  if (read_real(delta) == 0) fail("expected a delta other than 0");
  const std::int64_t steps =
      is_floating(start.dtype())
          ? real_steps(read_real(start), read_real(limit), read_real(delta))
          : whole_steps(read_integer(start), read_integer(limit), read_integer(delta));
  const Tensor first = widened(as_scalar(start));
  return cast(first + iota(steps, first.dtype()) * widened(as_scalar(delta)), start.dtype());
}

/// For each element of the last two axes, its column less its row.
Tensor diagonals(const Shape& shape) {
  return positions(shape, shape.rank() - 1) - positions(shape, shape.rank() - 2);
}

Tensor lower_eye_like(Call& call) {
  const Tensor x = call.input(0);
  check_rank(x, 2, 2);
  const std::optional<std::int64_t> dtype = call.attribute<std::int64_t>("dtype");
  return cast(diagonals(x.shape()) == call.integer("k", 0), dtype ? dtype_of(*dtype) : x.dtype());
}

Tensor lower_trilu(Call& call) {
  const Tensor x = call.input(0);
  check_rank(x, 2);
  const Tensor k = as_scalar(call.optional_input(1).value_or(scalar<std::int64_t>(0)));
  const Tensor diagonal = diagonals(x.shape());
  return where(call.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

Tensor lower_one_hot(Call& call) {
  Tensor indices = cast(call.input(0), DType::i64);
  const std::int64_t depth = read_integer(cast_on_host(call.input(1), DType::i64));
  const Tensor values = reshape(call.input(2), {2});
  const int rank = indices.rank() + 1;
  const int axis = call.axis(-1, rank);
  if (call.opset() >= 11) indices = where(indices < 0, indices + depth, indices);
  const Integers lengths =
      joined({lengths_between(indices, 0, axis), {1}, lengths_between(indices, axis, rank - 1)});
  return where(reshape(indices, lengths) == along_axis(iota(depth), axis, rank),
               slice(values, 0, 1, 2), slice(values, 0, 0, 1));
}

}  // namespace

Operators generator_operators() {
  return {
      {"Constant",
       1,
       lower_constant,
       {takes::tensor("value"), takes::integer("value_int").since(12),
        takes::integers("value_ints").since(12), takes::real("value_float").since(12),
        takes::reals("value_floats").since(12)}},
      {"ConstantOfShape", 9, lower_constant_of_shape, {takes::tensor("value")}, {Use::known}},
      {"EyeLike", 9, lower_eye_like, {takes::dtype("dtype"), takes::integer("k")}, {Use::form}},
      {"OneHot", 9, lower_one_hot, {takes::integer("axis")}, {Use::data, Use::known}},
      {"Range", 11, lower_range, {}, {Use::known, Use::known, Use::known}},
      {"Shape",
       1,
       lower_shape,
       {takes::integer("start").since(15), takes::integer("end").since(15)},
       {Use::form}},
      {"Size",
       1,
       [](Call& call) { return scalar(call.input(0).shape().elements()); },
       {},
       {Use::form}},
      {"Trilu", 14, lower_trilu, {takes::flag("upper")}},
  };
}

}  // namespace topos::io::onnx
