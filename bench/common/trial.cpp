#include "bench/common/trial.hpp"

#include <array>
#include <stdexcept>

#include <fmt/core.h>

#include "topos/topos.hpp"

namespace topos::bench {
namespace {

/// In the order of Unit.
constexpr std::array kUnitNames{"edges", "flops", "bytes", "records"};

void report_rate(benchmark::State& state, const std::string& name, std::int64_t amount) {
  state.counters[name] = benchmark::Counter(static_cast<double>(amount),
                                            benchmark::Counter::kIsIterationInvariantRate);
}

void report_work(benchmark::State& state, Work work, std::int64_t executed_edges) {
  report_rate(state, kUnitNames.at(static_cast<std::size_t>(work.unit)), work.amount);
  if (work.unit == Unit::edges) {
    report_rate(state, "executed_edges", executed_edges);
  }
}

Tensor answer_to(const Workload& workload, const io::NamedTensors& arguments) {
  const auto& function = workload.answer ? workload.answer : workload.function;
  const Tensor result = function(arguments).to("cpu");
  return workload.transposed ? transpose(result) : result;
}

}  // namespace

Trial::Trial(const Case& source, DeviceId device)
    : source_(source),
      device_(device),
      made_(source.make()),
      arguments_(tree_map([&](const Tensor& x) { return x.to(device); }, made_.workload.arguments)),
      answer_(answer_to(made_.workload, arguments_)) {}

void Trial::time_topos(benchmark::State& state) const {
  const auto run = [&] {
    const Tensor result = made_.workload.function(arguments_);
    synchronize(device_);
  };
  run();
  const std::int64_t edges_before = counters(device_).executed_edges;
  for ([[maybe_unused]] const auto iteration : state) {
    run();
  }
  const std::int64_t edges = counters(device_).executed_edges - edges_before;
  report_work(state, made_.workload.work, edges / state.iterations());
}

void Trial::time_topos_fast(benchmark::State& state) const {
  const NumericsScope fast(Numerics::fast);
  require_agreement(answer_to(made_.workload, arguments_));
  time_topos(state);
}

void Trial::time_rival(benchmark::State& state, std::size_t rival) {
  const Work work = made_.workload.work;
  if (rival_ != rival) {
    rival_.reset();
    solver_.reset();
    solver_ = made_.prepare(rival);
    rival_edges_ = solver_->executed_edges().value_or(work.amount);
    solver_->run();
    require_agreement(tensor<float>(solver_->answer(), answer_.shape()));
    rival_ = rival;
  }
  for ([[maybe_unused]] const auto iteration : state) {
    solver_->run();
  }
  report_work(state, work, rival_edges_);
}

void Trial::require_agreement(const Tensor& answer) const {
  const Comparison comparison = compare({answer}, {answer_}, Numerics::fast);
  if (comparison.mismatches > made_.workload.allowed_mismatches) {
    throw std::runtime_error(fmt::format("its answer differs in {} elements: {}",
                                         comparison.mismatches, comparison.first_mismatch));
  }
}

void Trial::save(const std::filesystem::path& path) const {
  io::NamedTensors tensors = made_.workload.constants;
  tensors.insert(made_.workload.arguments.begin(), made_.workload.arguments.end());
  tensors["answer"] = answer_;
  std::filesystem::create_directories(path.parent_path());
  io::save_tensors(path, tensors);
}

}  // namespace topos::bench
