// Workloads that take derivatives. Their peers are all in Python.

#include <array>
#include <memory>

#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "bench/common/random.hpp"
#include "topos/nn.hpp"

namespace topos::bench {
namespace {

constexpr std::int64_t kImageSide = 28;
constexpr std::int64_t kClasses = 10;
constexpr std::size_t kStages = 2;
constexpr std::array<std::int64_t, kStages + 1> kChannels{1, 16, 32};
constexpr double kLearningRate = 1e-3;

struct Stage {
  Tensor weight;
  nn::BatchNorm norm;
  TOPOS_FIELDS(weight, norm)
};

/// The network of examples/train_fashion.cpp.
struct Classifier {
  std::array<Stage, kStages> stages;
  nn::Linear head;
  TOPOS_FIELDS(stages, head)
};

using Statistics = std::array<nn::RunningStatistics, kStages>;

struct Training {
  Classifier model;
  Statistics running;
  nn::AdamState<Classifier> optimizer;
  TOPOS_FIELDS(model, running, optimizer)
};

Training untrained() {
  constexpr std::int64_t kPooledSide = kImageSide >> kStages;
  const std::vector<Tensor> keys = topos::random::split(topos::random::key(0), kStages + 1);
  Training state;
  for (std::size_t i = 0; i < kStages; ++i) {
    const Shape shape{kChannels[i + 1], kChannels[i], 3, 3};
    state.model.stages[i] = {nn::Conv::make(keys[i], shape).weight, nn::BatchNorm::make(shape[0])};
    state.running[i] = nn::RunningStatistics::make(shape[0]);
  }
  state.model.head =
      nn::Linear::make(keys.back(), kChannels.back() * kPooledSide * kPooledSide, kClasses);
  state.optimizer = nn::AdamW::init(state.model);
  return state;
}

std::pair<Tensor, Statistics> loss_of(const Classifier& model, Statistics running, Tensor x,
                                      const Tensor& labels) {
  for (std::size_t i = 0; i < kStages; ++i) {
    x = conv(x, model.stages[i].weight, {.padding = {{1, 1}, {1, 1}}});
    std::tie(x, running[i]) = model.stages[i].norm.train(x, running[i]);
    x = max_pool(relu(x), {2, 2});
  }
  const Tensor scores = model.head(reshape(x, {x.shape()[0], model.head.weight.shape()[0]}));
  return {mean(nn::cross_entropy(scores, labels)), running};
}

std::pair<Tensor, Training> trained_once(const Training& state, const Tensor& images,
                                         const Tensor& labels) {
  const auto [result, gradients] =
      value_and_grad(loss_of)(state.model, state.running, images, labels);
  const auto [model, optimizer] =
      nn::AdamW{kLearningRate}.update(state.model, gradients, state.optimizer);
  return {result.first, {model, result.second, optimizer}};
}

/// In the order that the Python peers take them.
std::vector<Tensor> parameters_of(const Classifier& model) {
  std::vector<Tensor> all;
  for (const Stage& stage : model.stages) {
    all.insert(all.end(), {stage.weight, stage.norm.scale, stage.norm.shift});
  }
  all.insert(all.end(), {model.head.weight, model.head.bias});
  return all;
}

Tensor end_to_end(std::vector<Tensor> tensors) {
  for (Tensor& each : tensors) {
    each = reshape(each, {each.shape().elements()});
  }
  return concatenate(tensors);
}

}  // namespace

Case training_step(std::int64_t batch) {
  const auto make = [batch] {
    std::mt19937 engine;
    const Shape images{batch, 1, kImageSide, kImageSide};
    const Training start = untrained();
    const auto step = jit(trained_once);
    Workload workload{
        .function =
            [step, state = std::make_shared<Training>(start)](const io::NamedTensors& in) {
              auto [loss, next] = step(*state, in.at("x"), in.at("labels"));
              *state = std::move(next);
              return loss;
            },
        .arguments = {{"x", tensor<float>(random_values(images.elements(), engine), images)},
                      {"labels", remainder(iota(batch), kClasses)}},
        .work = {Unit::records, batch},
        .constants = {{"rate", scalar(kLearningRate)}},
        // After one step, Adam's running mean is a multiple of every gradient.
        .answer =
            [step, start](const io::NamedTensors& in) {
              return end_to_end(
                  parameters_of(step(start, in.at("x"), in.at("labels")).second.optimizer.mean));
            }};
    for (int index = 0; const Tensor& parameter : parameters_of(start.model)) {
      workload.constants[fmt::format("parameter.{}", index++)] = parameter;
    }
    return Case::Made{std::move(workload)};
  };
  return {.name = fmt::format("training_step/batch:{}", batch),
          .make = make,
          .python_family = "training_step"};
}

Case sparse_layer(std::int32_t width, std::int64_t batch, Records layout) {
  const auto both_ways = [=](const SparseTensor& weight, const Tensor& x, const Tensor& dy) {
    const auto layer = [=](const SparseTensor& w, const Tensor& input) {
      return layout == Records::rows ? matmul(input, w) : transposed_matmul(w, input);
    };
    const auto [y, pullback] = vjp(layer, weight, x);
    const auto [dw, dx] = pullback(dy);
    return std::tuple(y, dx, dw);
  };
  // To and from the layout of the Python peers' files, which has records as rows.
  const auto in_layout = [=](const Tensor& x) {
    return layout == Records::rows ? x : contiguous(transpose(x));
  };
  const auto make = [=] {
    std::mt19937 engine;
    const Csr arrays = uniform_matrix(width, engine);
    const SparseTensor weight = matrix_of(arrays);
    const Tensor x = tensor<float>(random_values(batch * width, engine), {batch, width});
    const Tensor dy = tensor<float>(random_values(batch * width, engine), {batch, width});
    // The weights change in training, so they are an argument and cannot be packed once.
    const auto run = [site = jit(both_ways),
                      placed = std::make_shared<SparseTensor>(weight)](const io::NamedTensors& in) {
      *placed = placed->to(in.at("input").placement());
      return site(*placed, in.at("input"), in.at("slope"));
    };
    return Case::Made{
        {.function = [run](const io::NamedTensors& in) { return std::get<0>(run(in)); },
         .arguments = {{"input", in_layout(x)}, {"slope", in_layout(dy)}},
         .work = {Unit::flops, 3 * 2 * batch * weight.entries()},
         .constants = {{"x", x},
                       {"dy", dy},
                       {"layers", scalar<std::int64_t>(1)},
                       {"offsets.0", tensor(arrays.offsets, {width + 1})},
                       {"columns.0", tensor(arrays.columns, {weight.entries()})},
                       {"values.0", weight.values()}},
         .answer =
             [run, in_layout](const io::NamedTensors& in) {
               const auto [y, dx, dw] = run(in);
               return end_to_end({in_layout(y), in_layout(dx), dw.values()});
             }}};
  };
  const char* name = layout == Records::rows ? "sparse_layer" : "sparse_layer_by_columns";
  return {.name = fmt::format("{}:{}/batch:{}", name, width, batch),
          .make = make,
          .python_family = "sparse_layer"};
}

Case tiny_call() {
  const auto make = [] {
    const auto site = jit([](const Tensor& x) { return 2 * x + 1; });
    return Case::Made{{.function = [site](const io::NamedTensors& in) { return site(in.at("x")); },
                       .arguments = {{"x", tensor<float>({1, 2, 3, 4}, {4})}},
                       .work = {Unit::records, 1}}};
  };
  return {.name = "tiny_call", .make = make, .python_family = "tiny_call"};
}

}  // namespace topos::bench
