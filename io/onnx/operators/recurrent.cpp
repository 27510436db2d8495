// RNN, GRU and LSTM: one product of the whole input, then a scan for each direction.

#include <algorithm>
#include <array>

#include "io/formats/file.hpp"
#include "io/onnx/operators/activations.hpp"
#include "io/onnx/operators/support.hpp"
#include "topos/control.hpp"
#include "topos/indexing.hpp"

namespace topos::io::onnx {

namespace {

enum class Direction : std::uint8_t { forward, reverse, bidirectional };

constexpr std::array<Meaning<Direction>, 3> kDirections{
    {{"forward", Direction::forward},
     {"reverse", Direction::reverse},
     {"bidirectional", Direction::bidirectional}}};

struct Activation {
  std::string_view name;
  /// The defaults of the parameters that it takes.
  std::optional<double> alpha, beta;
  Tensor (*formula)(const Tensor& x, double alpha, double beta);

  Tensor operator()(const Tensor& x) const {
    return formula(x, alpha.value_or(0), beta.value_or(0));
  }
};

constexpr std::array<Activation, 11> kGateActivations{{
    {"Relu", {}, {}, [](const Tensor& x, double, double) { return relu(x); }},
    {"Tanh", {}, {}, [](const Tensor& x, double, double) { return tanh(x); }},
    {"Sigmoid", {}, {}, [](const Tensor& x, double, double) { return sigmoid(x); }},
    {"Affine", 1, 0, [](const Tensor& x, double a, double b) { return a * x + b; }},
    {"LeakyRelu", 0.01, {}, [](const Tensor& x, double a, double) { return leaky_relu(x, a); }},
    {"ThresholdedRelu",
     1,
     {},
     [](const Tensor& x, double a, double) { return where(x > a, x, 0); }},
    {"ScaledTanh", 1, 1, [](const Tensor& x, double a, double b) { return a * tanh(b * x); }},
    {"HardSigmoid", 0.2, 0.5, hard_sigmoid},
    {"Elu", 1, {}, [](const Tensor& x, double a, double) { return elu(x, a); }},
    {"Softsign", {}, {}, [](const Tensor& x, double, double) { return softsign(x); }},
    {"Softplus", {}, {}, [](const Tensor& x, double, double) { return softplus(x); }},
}};

/// Each takes the next of the alphas and betas, if it has such a parameter.
std::vector<Activation> read_activations(Call& call, const Words& defaults,
                                         std::size_t directions) {
  Words names = defaults;
  if (directions == 2) names.insert(names.end(), defaults.begin(), defaults.end());
  const std::size_t count = names.size();
  names = call.attribute<Words>("activations").value_or(names);
  // RNN's own default names two, whatever its direction.
  if (count == 1 && names.size() == 2) names.pop_back();
  check_count("activations", names.size(), count);
  Reals alphas = call.attribute<Reals>("activation_alpha").value_or(Reals());
  Reals betas = call.attribute<Reals>("activation_beta").value_or(Reals());
  const auto take_next = [](std::optional<double>& parameter, Reals& given) {
    if (!parameter || given.empty()) return;
    parameter = given.front();
    given.erase(given.begin());
  };
  std::vector<Activation> all;
  for (const std::string& name : names) {
    const auto* found = std::ranges::find(kGateActivations, name, &Activation::name);
    if (found == kGateActivations.end()) fail("the activation {} is not supported", excerpt(name));
    take_next(all.emplace_back(*found).alpha, alphas);
    take_next(all.back().beta, betas);
  }
  return all;
}

/// The hidden state, and for an LSTM the cell.
using States = std::vector<Tensor>;

/// One direction of a layer.
struct Cell {
  std::int64_t hidden;
  /// [hidden, gates * hidden], and a bias for each of those columns.
  Tensor recurrence, bias;
  std::optional<Tensor> peepholes;
  std::span<const Activation> activations;
  std::optional<double> clip;

  Tensor gates(const Tensor& all, int first, int count = 1) const {
    return slice(all, -1, first * hidden, (first + count) * hidden);
  }

  Tensor recurrent(const Tensor& h, int first, int count) const {
    return matmul(h, gates(recurrence, first, count)) + gates(bias, first, count);
  }

  Tensor activate(std::size_t which, const Tensor& x) const {
    return activations[which](clip ? clamp(x, -*clip, *clip) : x);
  }
};

struct Layer {
  std::int64_t gates;
  Words activations;
  /// `x` is a step's input times its weights, plus their bias.
  std::function<States(const Cell& cell, const States& states, const Tensor& x)> step;
  bool has_cell = false;
};

Results lower_layer(Call& call, const Layer& layer) {
  const Direction direction = call.choice("direction", kDirections);
  const std::int64_t directions = direction == Direction::bidirectional ? 2 : 1;
  const bool batch_first = call.flag("layout");
  const Tensor given = call.input(0);
  check_rank(given, 3, 3);
  check_rank(call.input(2), 3, 3);
  const Tensor x = widened(batch_first ? transpose(given, {1, 0, 2}) : given);
  const std::int64_t steps = x.shape()[0];
  const std::int64_t batch = x.shape()[1];
  const std::int64_t hidden =
      bounded("hidden_size", call.integer("hidden_size", call.input(2).shape()[2]), 1);
  const std::int64_t width = layer.gates * hidden;

  const auto read = [&](std::size_t index, std::string_view name, const Shape& shape) {
    const Tensor found = call.optional_input(index).value_or(zeros(shape, given.dtype()));
    if (found.shape() != shape || found.dtype() != given.dtype()) {
      fail("expected {} to be {}{}, found {}{}", name, given.dtype(), shape, found.dtype(),
           found.shape());
    }
    return widened(found);
  };
  const auto read_state = [&](std::size_t index, std::string_view name) {
    return batch_first ? transpose(read(index, name, {batch, directions, hidden}), {1, 0, 2})
                       : read(index, name, {directions, batch, hidden});
  };
  call.input(1);
  const Tensor w = read(1, "W", {directions, width, x.shape()[2]});
  const Tensor r = read(2, "R", {directions, width, hidden});
  const Tensor b = read(3, "B", {directions, 2 * width});
  States first{read_state(5, "initial_h")};
  if (layer.has_cell) first.push_back(read_state(6, "initial_c"));
  std::optional<Tensor> peepholes;
  if (layer.has_cell && call.optional_input(7)) peepholes = read(7, "P", {directions, 3 * hidden});
  std::optional<Tensor> lengths = call.optional_input(4);
  if (lengths) {
    if (lengths->shape() != Shape{batch})
      fail("expected sequence_lens to be [{}], found {}", batch, lengths->shape());
    lengths = reshape(cast(*lengths, DType::i64), {batch, 1});
    require((*lengths >= 0) & (*lengths <= steps),
            fmt::format("expected each of sequence_lens to be from 0 to {}", steps));
  }
  const std::vector<Activation> activations = read_activations(call, layer.activations, directions);
  const std::optional<double> clip = call.attribute<double>("clip");

  std::vector<std::vector<Tensor>> outputs(1 + first.size());
  for (std::int64_t d = 0; d < directions; ++d) {
    const auto own = [&](const Tensor& all) {
      return reshape(slice(all, 0, d, d + 1), lengths_between(all, 1, all.rank()));
    };
    const std::size_t each = layer.activations.size();
    const Cell cell{hidden,
                    transpose(own(r)),
                    slice(own(b), 0, width, 2 * width),
                    peepholes ? std::optional(own(*peepholes)) : std::nullopt,
                    std::span(activations).subspan(d * each, each),
                    clip};
    // A sequence that has ended, or in reverse not yet begun, keeps its states and gives zeros.
    const auto step = [&](const States& states, const std::vector<Tensor>& row) {
      States next = layer.step(cell, states, row[0]);
      if (!lengths) return std::pair{next, next[0]};
      const Tensor runs = row[1] < *lengths;
      const Tensor y = where(runs, next[0], 0);
      for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(runs, next[i], states[i]);
      return std::pair{next, y};
    };
    const Tensor inputs = matmul(x, transpose(own(w))) + slice(own(b), 0, 0, width);
    const auto [last, ys] = scan(step, tree_map(own, first), std::vector{inputs, iota(steps)},
                                 {.reverse = d == 1 || direction == Direction::reverse});
    outputs[0].push_back(ys);
    for (std::size_t i = 0; i < last.size(); ++i) outputs[1 + i].push_back(last[i]);
  }

  std::vector<Tensor> results{batch_first ? transpose(stack(outputs[0], 2), {1, 0, 2, 3})
                                          : stack(outputs[0], 1)};
  for (const auto& state : std::span(outputs).subspan(1))
    results.push_back(stack(state, batch_first ? 1 : 0));
  for (Tensor& result : results) result = cast(result, given.dtype());
  return results;
}

Results lower_rnn(Call& call) {
  const auto step = [](const Cell& cell, const States& states, const Tensor& x) {
    return States{cell.activate(0, x + cell.recurrent(states[0], 0, 1))};
  };
  return lower_layer(call, {1, {"Tanh"}, step});
}

// The gates stand in the order update, reset, new.
Results lower_gru(Call& call) {
  const bool resets_product = call.integer("linear_before_reset", 0) != 0;
  const auto step = [&](const Cell& cell, const States& states, const Tensor& x) {
    const Tensor& h = states[0];
    const Tensor recurrent = cell.recurrent(h, 0, resets_product ? 3 : 2);
    const Tensor update = cell.activate(0, cell.gates(x, 0) + cell.gates(recurrent, 0));
    const Tensor reset = cell.activate(0, cell.gates(x, 1) + cell.gates(recurrent, 1));
    const Tensor kept =
        resets_product ? reset * cell.gates(recurrent, 2) : cell.recurrent(reset * h, 2, 1);
    return States{(1 - update) * cell.activate(1, cell.gates(x, 2) + kept) + update * h};
  };
  return lower_layer(call, {3, {"Sigmoid", "Tanh"}, step});
}

// The gates stand in the order input, output, forget, cell.
Results lower_lstm(Call& call) {
  const bool couples = call.flag("input_forget");
  const auto step = [&](const Cell& cell, const States& states, const Tensor& x) {
    const Tensor all = x + cell.recurrent(states[0], 0, 4);
    const auto gate = [&](int which, const Tensor& seen) {
      const Tensor own = cell.gates(all, which);
      return cell.activate(0,
                           cell.peepholes ? own + cell.gates(*cell.peepholes, which) * seen : own);
    };
    const Tensor input = gate(0, states[1]);
    const Tensor forget = couples ? 1 - input : gate(2, states[1]);
    const Tensor c = forget * states[1] + input * cell.activate(1, cell.gates(all, 3));
    return States{gate(1, c) * cell.activations[2](c), c};
  };
  return lower_layer(call, {4, {"Sigmoid", "Tanh", "Tanh"}, step, true});
}

AttributeRules recurrent_rules(AttributeRules own) {
  own.insert(own.end(), {takes::reals("activation_alpha"), takes::reals("activation_beta"),
                         takes::words("activations"), takes::real("clip"),
                         takes::word("direction", kDirections), takes::integer("hidden_size"),
                         takes::flag("layout").since(14)});
  return own;
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", 7, lower_gru, recurrent_rules({takes::integer("linear_before_reset")})},
      {"LSTM", 7, lower_lstm, recurrent_rules({takes::flag("input_forget")})},
      {"RNN", 7, lower_rnn, recurrent_rules({})},
  };
}

}  // namespace topos::io::onnx
