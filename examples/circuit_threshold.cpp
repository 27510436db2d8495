// Fits the threshold of a rule by gradient descent. The rule's answers are exact at every step:
// only its derivative passes straight through the comparison.

#include <random>

#include <topos/topos.hpp>

#include "examples/support/command.hpp"

namespace tp = topos;

namespace {

constexpr std::int64_t kReadings = 4000;
constexpr int kTrueThreshold = 63;
constexpr int kSteps = 200;

/// The alarm sounds for smoke, and for an armed room that is too hot. A running oven excuses 15
/// degrees.
bool plain_alarm(int degrees, bool oven, bool armed, bool smoke) {
  return smoke || (armed && degrees - (oven ? 15 : 0) >= kTrueThreshold);
}

/// The same rule, with the threshold as a fifth source.
tp::LayerProgram alarm_circuit() {
  constexpr tp::WireRange kBit{.min = 0, .max = 1, .grid = 1};
  // A reading within half of it from the threshold has a gradient.
  constexpr double kMargin = 32;
  tp::Circuit circuit;
  const tp::Wire degrees = circuit.source({.min = 0, .max = 120, .grid = 1});
  const tp::Wire oven = circuit.source(kBit);
  const tp::Wire armed = circuit.source(kBit);
  const tp::Wire smoke = circuit.source(kBit);
  const tp::Wire threshold = circuit.source({.min = 0, .max = 120});

  const tp::LinearForm excess = degrees - 15 * oven - threshold;
  const tp::Wire score = circuit.clamp(0.5 + excess * (1 / kMargin), 0, 1);
  const tp::Wire hot = circuit.boolean(score, tp::StepSlope::straight_through);
  return circuit.compile({circuit.select(smoke, circuit.multiply(hot, armed), 1)});
}

bool fit(const example::Command& command) {
  std::mt19937 random(1);
  std::vector<float> columns;
  std::vector<float> alarms;
  while (std::ssize(alarms) < kReadings) {
    const int degrees = static_cast<int>(random() % 121);
    const bool oven = random() % 3 == 0;
    const bool armed = random() % 4 != 0;
    const bool smoke = random() % 10 == 0;
    for (const int value : {degrees, +oven, +armed, +smoke})
      columns.push_back(static_cast<float>(value));
    alarms.push_back(plain_alarm(degrees, oven, armed, smoke) ? 1 : 0);
  }
  const tp::Tensor readings = tp::tensor(columns, {kReadings, 4}).to(command.device);
  const tp::Tensor wanted = tp::tensor(alarms, {kReadings, 1});

  const tp::LayerProgram rule = alarm_circuit();
  const auto mistakes = [&](const tp::Tensor& threshold) {
    const tp::Tensor column = tp::broadcast_to(threshold, {kReadings, 1});
    const tp::Tensor error = rule(tp::concatenate({readings, column}, 1)) - wanted;
    return tp::sum(error * error);
  };
  const auto step = tp::jit([&](const tp::Tensor& threshold) {
    constexpr double kRate = 0.1;
    const auto [count, slope] = tp::value_and_grad(mistakes)(threshold);
    return std::pair{count, tp::clamp(threshold - kRate * slope, 0, 120)};
  });

  tp::Tensor threshold = tp::scalar(20.0F).to(command.device);
  for (int done = 0; done < kSteps; ++done) {
    const auto [count, next] = step(threshold);
    const auto wrong = count.item<float>();
    if (done % 5 == 0 || wrong == 0)
      std::cout << "threshold " << threshold.item<float>() << ": " << wrong << " mistakes\n";
    if (wrong == 0) return true;
    threshold = next;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_checked(argc, argv, "circuit_threshold [--device ID]", false, fit);
}
