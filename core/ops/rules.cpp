#include "core/ops/rules.hpp"

#include "core/ops/support.hpp"

namespace topos::detail {

Tensor Tangent::or_zeros(const Form& form) const {
  return value_ ? *value_ : zeros(form.shape, form.dtype);
}

Tangent Tangent::plus(const Tangent& other) const {
  if (is_zero() || other.is_zero()) return is_zero() ? other : *this;
  return value() + other.value();
}

Tangent Tangent::minus(const Tangent& other) const {
  if (other.is_zero()) return *this;
  return is_zero() ? -other.value() : value() - other.value();
}

Tangent Tangent::where_else(const Tensor& condition, const Tangent& other) const {
  if (is_zero() && other.is_zero()) return {};
  const auto operand = [](const Tangent& t) { return t.is_zero() ? Operand(0) : t.value(); };
  return topos::where(condition, operand(*this), operand(other));
}

Tensor RuleContext::again(Attributes others, const std::vector<Tensor>& operands) const {
  const std::vector<Tensor> results = bind_all(primitive, std::move(others), operands);
  return results.empty() ? Tensor() : results.front();
}

const Tensor& Transposing::known(std::size_t operand) const {
  if (!values[operand]) fail_nonlinear();
  return *values[operand];
}

void Transposing::fail_nonlinear() const {
  fail(
      "linear_transpose: the function is not linear: it applies {} to its arguments; use vjp, or "
      "if it is a custom_jvp rule, make it linear in the tangents",
      describe(primitive, attributes));
}

Tensor Batched::batched(std::size_t operand) const {
  const Tensor& value = x[operand];
  return is_batched[operand] ? value
                             : broadcast_to(value, with_first_axis(value.shape(), batch_size));
}

std::vector<Tensor> Batched::all_batched() const {
  return tabulate(x.size(), [&](std::size_t i) { return batched(i); });
}

Tensor Batched::merged(std::size_t operand, int axis) const {
  const Tensor value = batched(operand);
  const Shape element = with_axis(value.shape(), 0, {});
  return reshape(move_axis(value, 0, axis), with_axis(element, axis, {batch_size * element[axis]}));
}

Tensor Batched::parted(const Tensor& merged, int axis) const {
  const Shape& shape = merged.shape();
  return move_axis(reshape(merged, with_axis(shape, axis, {batch_size, shape[axis] / batch_size})),
                   axis, 0);
}

std::vector<Form> like_first(const Application& at) { return {{at.x[0].dtype, at.x[0].shape}}; }

std::vector<Form> no_forms(const Application&) { return {}; }

Tangent linear_jvp(const Evaluated& at, Tangents dx) {
  std::vector<Tensor> operands(at.x.begin(), at.x.end());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (is_floating(operands[i].dtype())) operands[i] = dx[i].or_zeros(form_of(operands[i]));
  }
  return at.again(operands);
}

Tangent product_jvp(const Evaluated& at, Tangents dx) {
  Tangent total;
  for (const std::size_t factor : {dx.size() - 2, dx.size() - 1}) {
    if (dx[factor].is_zero()) continue;
    std::vector<Tensor> operands(at.x.begin(), at.x.end());
    operands[factor] = dx[factor].value();
    total = total + at.again(operands);
  }
  return total;
}

Tangent zero_jvp(const Evaluated&, Tangents) { return {}; }

Tensor identity_transpose(const Transposing&, std::size_t, const Tensor& dy) { return dy; }

Tensor elementwise_vmap(const Batched& at) { return at.again(at.all_batched()); }

Tensor rows_vmap(const Batched& at) { return at.parted(at.again({at.merged(0, 0)}), 0); }

Tensor reduction_vmap(const Batched& at) {
  Reduction reduction = at.attribute<Reduction>();
  for (int& axis : reduction.axes) ++axis;
  return at.again(reduction, {at.x[0]});
}

Tensor unrolled_vmap(const Batched& at) {
  std::vector<Tensor> results;
  for (std::int64_t element = 0; element < at.batch_size; ++element) {
    std::vector<Tensor> operands(at.x.begin(), at.x.end());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (!at.is_batched[i]) continue;
      operands[i] =
          reshape(slice(at.x[i], 0, element, element + 1), with_axis(at.x[i].shape(), 0, {}));
    }
    results.push_back(at.again(operands));
  }
  return stack(results);
}

}  // namespace topos::detail
