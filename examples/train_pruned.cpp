// Trains a perceptron on Fashion-MNIST, prunes its first layer to a sparse matrix, and trains on.
// The flags' steps and checkpoints are those of the second part.

#include <cstdio>

#include <topos/nn.hpp>

#include "examples/support/fashion.hpp"
#include "examples/support/training.hpp"

namespace {

namespace tp = topos;
namespace nn = topos::nn;
using example::Pictures;
using tp::Tensor;

constexpr std::int64_t kInputs = example::kSide * example::kSide;
constexpr std::int64_t kHidden = 256;
constexpr double kDensity = 0.1;
constexpr std::int64_t kDenseSteps = 468;

template <class Layer>
struct Perceptron {
  Layer hidden;
  nn::Linear head;
  TOPOS_FIELDS(hidden, head)

  Tensor operator()(const Pictures& pictures) const {
    const Tensor x = pictures.standardised();
    return head(tp::relu(hidden(tp::reshape(x, {x.shape()[0], kInputs}))));
  }
};

template <class Layer>
struct State {
  Perceptron<Layer> network;
  nn::AdamState<Perceptron<Layer>> optimizer;
  TOPOS_FIELDS(network, optimizer)
};

/// The same code trains both kinds of layer: a sparse weight's gradient has its pattern.
template <class Layer>
Perceptron<Layer> trained(const Perceptron<Layer>& first, const example::Flags& flags,
                          const example::Fashion& training) {
  const auto loss = [](const Perceptron<Layer>& network, const Pictures& pictures) {
    return tp::mean(nn::cross_entropy(network(pictures), pictures.labels));
  };
  const auto step = tp::jit([&](const State<Layer>& state, const Pictures& pictures) {
    const auto [value, gradient] = tp::value_and_grad(loss)(state.network, pictures);
    const auto [network, optimizer] = nn::Adam{}.update(state.network, gradient, state.optimizer);
    return std::pair{State<Layer>{network, optimizer}, value};
  });
  example::Batches batches(training.size(), flags.batch);
  const auto advance = [&](State<Layer> state, std::int64_t number) {
    return step(std::move(state), training.pick(batches.at(number)));
  };
  const State<Layer> state{first, nn::Adam::init(first)};
  return example::train(flags, state, batches.steps_an_epoch(), advance, [](const auto&...) {})
      .network;
}

void train(const example::Flags& flags) {
  const example::Fashion training(flags.data, "train");
  const example::Fashion test(flags.data, "t10k");
  const auto report = [&](const char* stage, const auto& network) {
    std::printf("%s: test accuracy %.2f%%\n", stage, test.accuracy(tp::jit(network)));
  };
  const std::vector<Tensor> keys = tp::random::split(tp::random::key(0).to(flags.device));
  Perceptron<nn::Linear> dense{nn::Linear::make(keys[0], kInputs, kHidden),
                               nn::Linear::make(keys[1], kHidden, example::kClasses)};
  // A checkpoint brings its own pattern and values.
  const bool is_fresh = flags.resume.empty();
  if (is_fresh) {
    dense = trained(dense, {.steps = kDenseSteps, .batch = flags.batch}, training);
    report("dense", dense);
  }
  const Perceptron<nn::SparseLinear> pruned{nn::prune(dense.hidden, kDensity), dense.head};
  if (is_fresh) report("pruned", pruned);
  report("trained on", trained(pruned, flags, training));
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "Trains a perceptron, prunes it to a tenth, and trains on.",
                      {.steps = 2 * kDenseSteps, .data = example::kFashionFolder}, train);
}
