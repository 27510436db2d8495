// Composite cases, each the twin of one in make_jax_values.py.

#include <cmath>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/transforms/jax_values.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using Weights = std::vector<Tensor>;

Tensor wave(double phase, const Shape& shape) {
  std::vector<double> values;
  for (double position = 0; std::ssize(values) < shape.elements(); ++position)
    values.push_back(std::sin(phase + position * (1.7 + 0.31 * position)));
  return tensor(values, shape);
}

template <class Tree>
void expect_jax(const std::string& name, const Tree& tree, double tolerance = 1e-9) {
  std::vector<double> found;
  for (const Tensor& leaf : detail::flatten(tree).tensors) {
    for (const double value : doubles(leaf)) found.push_back(value);
  }
  EXPECT_THAT(found, testing::Pointwise(testing::DoubleNear(tolerance), kJaxValues.at(name)))
      << name;
}

Tensor three_labels() { return tensor<int>({2, 0, 1}, {3}); }
Weights perceptron_weights() { return {wave(1, {2, 3}), wave(2, {3}), wave(3, {3, 3})}; }

Tensor perceptron(const Weights& p, const Tensor& x, const Tensor& labels) {
  return mean(nn::cross_entropy(matmul(tanh(nn::Linear{p[0], p[1]}(x)), p[2]), labels, 0.1));
}

TEST(Jax, APerceptronsGradientAndEachExamples) {
  const Tensor x = wave(4, {3, 2});
  expect_jax("perceptron", value_and_grad(perceptron)(perceptron_weights(), x, three_labels()));
  expect_jax("examples",
             vmap(grad(perceptron), {unmapped, 0, 0})(perceptron_weights(), x, three_labels()));
}

TEST(Jax, AConvolutionWithBatchNormAndAPool) {
  const auto stage = [](const Weights& p) {
    const Tensor features = conv(p[0], p[1], {{{1, 2}, {2, 1}}, {{1, 1}, {2, 0}}, 2});
    const Tensor y = max_pool(relu(batch_norm_training(features, p[2], p[3]).output), {2, 2},
                              {{{2}, {1}}, {{1, 0}, {}}});
    return sum(y * wave(9, y.shape()));
  };
  expect_jax("stage", value_and_grad(stage)(Weights{wave(1, {2, 2, 5, 3}), wave(2, {4, 1, 2, 2}),
                                                    wave(3, {4}), wave(4, {4})}));
}

TEST(Jax, AnEmbeddingWithNormsAndCausalAttention) {
  const auto block = [](const Weights& p) {
    const Tensor x = nn::LayerNorm{p[1], p[2]}(nn::Embedding{p[0]}(three_labels()));
    const Tensor y = nn::Attention{p[3], p[4], p[5], p[6]}(x, x, {.causal = true});
    return sum(nn::RmsNorm{p[1]}(y)*wave(9, {3, 4}));
  };
  expect_jax("block", value_and_grad(block)(Weights{wave(1, {3, 4}), wave(2, {4}), wave(3, {4}),
                                                    wave(4, {4, 2, 2}), wave(5, {4, 2, 2}),
                                                    wave(6, {4, 2, 2}), wave(7, {2, 2, 4})}));
}

TEST(Jax, AHessianThroughSortsAndReductions) {
  const auto ranks = [](const Tensor& x) {
    return logsumexp(cumsum(sort(x)) * x, {0}) + prod(x) * variance(x);
  };
  expect_jax("hessian", hessian(ranks)(wave(1, {4})));
}

TEST(Jax, Losses) {
  const auto losses = [targets = abs(wave(2, {5}))](const Tensor& x) {
    return sum(nn::binary_cross_entropy(x, targets) +
               nn::squared_error(x, targets) * nn::huber(x, targets, 0.7));
  };
  expect_jax("losses", value_and_grad(losses)(wave(1, {5}) * 3));
}

TEST(Jax, FiveStepsOfEachOptimiser) {
  const auto trained = [](auto state, auto update) {
    const auto step = jit([&](const Weights& p, const decltype(state)& old) {
      return update(p, grad(perceptron)(p, wave(4, {3, 2}), three_labels()), old);
    });
    Weights weights = perceptron_weights();
    for (int i = 0; i < 5; ++i) std::tie(weights, state) = step(weights, state);
    return weights;
  };
  const auto with = [&](const auto& optimizer) {
    return trained(optimizer.init(perceptron_weights()),
                   [&](const auto&... args) { return optimizer.update(args...); });
  };
  expect_jax("sgd", with(nn::Sgd{.rate = 0.1}));
  expect_jax("nesterov", with(nn::Sgd{0.1, 0.5, true, 0.1}));
  expect_jax("adam", with(nn::Adam{.rate = 0.1}));
  const auto scheduled = [](const Weights& p, const Weights& g, const auto& state) {
    const nn::CosineSchedule rate{.peak = 0.1, .warmup = 2, .steps = 4, .floor = 0.01};
    return nn::AdamW{.rate = rate(state.step), .weight_decay = 0.2}.update(
        p, nn::clip_by_global_norm(g, 0.5), state);
  };
  // Optax computes a schedule in f32.
  expect_jax("adamw", trained(nn::AdamW::init(perceptron_weights()), scheduled), 1e-7);
}

}  // namespace
}  // namespace topos::test
