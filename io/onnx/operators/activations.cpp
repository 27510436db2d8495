#include "io/onnx/operators/activations.hpp"

#include <numbers>

#include "core/ops/strong_zeros.hpp"
#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

// A gate or a slope that is zero gives 0 even for an infinite argument.
using detail::strong_multiply;

Tensor celu_of(Call& call, const Tensor& x) {
  const double alpha = call.real("alpha", 1);
  return where(x >= 0, x, alpha * expm1(x / alpha));
}

Tensor elu_of(Call& call, const Tensor& x) { return elu(x, call.real("alpha", 1)); }

Tensor selu_of(Call& call, const Tensor& x) {
  constexpr float kAlpha = 1.67326319217681884765625F;
  constexpr float kGamma = 1.05070102214813232421875F;
  return call.real("gamma", kGamma) * where(x > 0, x, call.real("alpha", kAlpha) * expm1(x));
}

constexpr auto kGeluApproximations =
    std::to_array<Meaning<bool>>({{"none", false}, {"tanh", true}});

Tensor gelu_of(Call& call, const Tensor& x) {
  constexpr double kCubicTerm = 0.044715;
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const bool approximate = call.choice("approximate", kGeluApproximations);
  const Tensor gate =
      approximate ? tanh(kSlope * (x + kCubicTerm * (x * x * x))) : erf(x / std::numbers::sqrt2);
  return strong_multiply(0.5 * x, 1 + gate);
}

Tensor hard_sigmoid_of(Call& call, const Tensor& x) {
  return hard_sigmoid(x, call.real("alpha", 0.2F), call.real("beta", 0.5F));
}

Tensor hard_swish_of(Call& /*call*/, const Tensor& x) {
  return strong_multiply(x, clamp(x / 6 + 0.5, 0, 1));
}

Tensor leaky_relu_of(Call& call, const Tensor& x) {
  return leaky_relu(x, call.real("alpha", 0.01F));
}

Tensor shrink_of(Call& call, const Tensor& x) {
  const double bias = call.real("bias", 0);
  const double threshold = call.real("lambd", 0.5F);
  const Tensor real = is_floating(x.dtype()) ? x : cast(x, DType::f64);
  return where(real < -threshold, real + bias, where(real > threshold, real - bias, 0));
}

Tensor swish_of(Call& call, const Tensor& x) {
  return strong_multiply(x, sigmoid(strong_multiply(call.real("alpha", 1), x)));
}

Tensor mish_of(Call& /*call*/, const Tensor& x) { return strong_multiply(x, tanh(softplus(x))); }

Tensor thresholded_relu_of(Call& call, const Tensor& x) {
  return where(x > call.real("alpha", 1), x, 0);
}

Tensor lower_prelu(Call& call) {
  const Tensor x = call.input(0);
  return leaky_relu(x, broadcast_to(call.input(1), x.shape()));
}

Tensor hardmax(const Tensor& x, int axis) {
  return cast(positions(x.shape(), axis) == argmax(x, axis, {.keepdims = true}), x.dtype());
}

/// Before opset 13, these operators take all the axes from "axis" on as one.
Lower over_axis(Tensor (*operation)(const Tensor&, int)) {
  return [operation](Call& call) {
    const Tensor x = call.input(0);
    if (call.opset() >= 13) return operation(x, call.axis(-1, x.rank()));
    return reshape(operation(as_matrix(x, call.axis(1, x.rank())), 1), x.shape());
  };
}

Results lower_dropout(Call& call) {
  const Tensor x = call.input(0);
  if (call.opset() < 12) {
    call.attribute<double>("ratio");
  } else {
    call.attribute<std::int64_t>("seed");
    const std::optional<Tensor> ratio = call.optional_input(1);
    const std::optional<Tensor> training = call.optional_input(2);
    if (training && read_integer(*training) != 0 && (!ratio || read_real(*ratio) != 0)) {
      fail("training_mode is not supported, unless the ratio is 0");
    }
  }
  return {x, ones(x.shape(), call.opset() < 10 ? x.dtype() : DType::boolean)};
}

}  // namespace

Tensor softplus(const Tensor& x) {
  const Tensor is_positive = x > 0;
  return where(is_positive, x, 0) + log1p(exp(where(is_positive, -x, x)));
}

Tensor elu(const Tensor& x, double alpha) { return where(x >= 0, x, alpha * expm1(x)); }

Tensor leaky_relu(const Tensor& x, const Operand& slope) {
  return where(x < 0, strong_multiply(slope, x), x);
}

Tensor hard_sigmoid(const Tensor& x, double alpha, double beta) {
  return clamp(strong_multiply(alpha, x) + beta, 0, 1);
}

Tensor softsign(const Tensor& x) {
  constexpr double kSaturated = 0x1p64;
  const Tensor finite = clamp(x, -kSaturated, kSaturated);
  return finite / (1 + abs(finite));
}

Operators activation_operators() {
  return {
      {"Celu", 12, formula(celu_of), {takes::real("alpha")}},
      {"Dropout",
       7,
       lower_dropout,
       {takes::real("ratio").before(12), takes::integer("seed").since(12)},
       {Use::data, Use::known, Use::known}},
      {"Elu", 1, formula(elu_of), {takes::real("alpha")}},
      {"Gelu", 20, formula(gelu_of), {takes::word("approximate", kGeluApproximations)}},
      {"HardSigmoid", 1, formula(hard_sigmoid_of), {takes::real("alpha"), takes::real("beta")}},
      {"HardSwish", 14, formula(hard_swish_of)},
      {"Hardmax", 1, over_axis(hardmax), {takes::integer("axis")}},
      {"LeakyRelu", 1, formula(leaky_relu_of), {takes::real("alpha")}},
      {"LogSoftmax", 1, over_axis(log_softmax), {takes::integer("axis")}},
      {"Mish", 18, formula(mish_of)},
      {"PRelu", 7, lower_prelu},
      {"Relu", 1, unary(relu)},
      {"Selu", 6, formula(selu_of), {takes::real("alpha"), takes::real("gamma")}},
      {"Shrink", 9, formula(shrink_of), {takes::real("bias"), takes::real("lambd")}},
      {"Sigmoid", 1, unary(sigmoid)},
      {"Softmax", 1, over_axis(softmax), {takes::integer("axis")}},
      {"Softplus", 1, formula([](Call&, const Tensor& x) { return softplus(x); })},
      {"Softsign", 1, formula([](Call&, const Tensor& x) { return softsign(x); })},
      {"Swish", 24, formula(swish_of), {takes::real("alpha")}},
      {"Tanh", 1, unary(tanh)},
      {"ThresholdedRelu", 10, formula(thresholded_relu_of), {takes::real("alpha")}},
  };
}

}  // namespace topos::io::onnx
