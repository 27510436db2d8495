#include "bench/common/measure.hpp"

#include <algorithm>
#include <chrono>
#include <future>
#include <stdexcept>

#include <fmt/core.h>

#include "topos/io.hpp"

namespace topos::bench {
namespace {

/// In a network whose records either die or saturate, the order of a sum can tip one that lies on
/// the boundary. One record in this many may differ.
constexpr std::int64_t kRecordsPerTippedRecord = 10'000;

void report_edges(benchmark::State& state, std::int64_t nominal, std::int64_t executed) {
  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["nominal_edges"] = benchmark::Counter(static_cast<double>(nominal), kRate);
  state.counters["executed_edges"] = benchmark::Counter(static_cast<double>(executed), kRate);
}

/// Sampled, so it may miss memory that is held for less than the interval.
std::int64_t peak_bytes_during(const std::function<void()>& work, DeviceId device) {
  constexpr std::chrono::microseconds kInterval{100};
  std::future<void> running = std::async(std::launch::async, work);
  std::int64_t peak = 0;
  do {
    peak = std::max(peak, counters(device).live_bytes);
  } while (running.wait_for(kInterval) != std::future_status::ready);
  running.get();
  return peak;
}

template <class T>
Tensor vector_tensor(const std::vector<T>& values) {
  return tensor<T>(values, {std::ssize(values)});
}

}  // namespace

Trial::Trial(const Case& source, DeviceId device)
    : source_(source),
      device_(device),
      workload_(source.make()),
      input_(workload_.input.to(device)),
      answer_(workload_.as_answer(workload_.function(input_))) {}

void Trial::time_topos(benchmark::State& state) const {
  const auto run = [&] {
    const Tensor result = workload_.function(input_);
    synchronize(device_);
  };
  run();
  const std::int64_t edges_before = counters(device_).executed_edges;
  for ([[maybe_unused]] const auto iteration : state) {
    run();
  }
  const std::int64_t edges = counters(device_).executed_edges - edges_before;
  report_edges(state, workload_.problem.nominal_edges(), edges / state.iterations());
}

void Trial::time_peer(benchmark::State& state, const Peer& peer) {
  const std::int64_t nominal = workload_.problem.nominal_edges();
  if (peer_ != &peer) {
    peer_ = nullptr;
    solver_.reset();
    solver_ = peer.prepare(workload_.problem);
    peer_edges_ = solver_->executed_edges().value_or(nominal);
    solver_->run();
    require_agreement(*solver_);
    peer_ = &peer;
  }
  for ([[maybe_unused]] const auto iteration : state) {
    solver_->run();
  }
  report_edges(state, nominal, peer_edges_);
}

void Trial::require_agreement(const Solver& solver) const {
  const Problem& problem = workload_.problem;
  const Comparison comparison =
      compare({tensor<float>(solver.answer(), answer_.shape())}, {answer_}, Numerics::fast);
  const std::int64_t tipped = problem.activation ? problem.batch / kRecordsPerTippedRecord : 0;
  if (comparison.mismatches > tipped * answer_.shape()[0]) {
    throw std::runtime_error(fmt::format("the peer's answer differs in {} elements: {}",
                                         comparison.mismatches, comparison.first_mismatch));
  }
}

void Trial::save(const std::filesystem::path& path) const {
  const Problem& problem = workload_.problem;
  io::NamedTensors tensors{
      {"input", tensor<float>(problem.input, {problem.matrices.front().width, problem.batch})},
      {"answer", answer_},
      {"bias", scalar(problem.activation.value().bias)},
      {"cap", scalar(problem.activation.value().cap)},
      {"layers", scalar<std::int64_t>(std::ssize(problem.matrices))}};
  for (std::size_t layer = 0; layer < problem.matrices.size(); ++layer) {
    const Csr& matrix = problem.matrices[layer];
    tensors[fmt::format("offsets.{}", layer)] = vector_tensor(matrix.offsets);
    tensors[fmt::format("columns.{}", layer)] = vector_tensor(matrix.columns);
    tensors[fmt::format("values.{}", layer)] = vector_tensor(matrix.values);
  }
  std::filesystem::create_directories(path.parent_path());
  io::save_tensors(path, tensors);
}

void measure_memory(benchmark::State& state, const std::string& model, std::int64_t batch,
                    DeviceId device) {
  const io::Model network = io::load_model(model, {.device = device});
  const Tensor input = network.generate_inputs({{"batch", batch}}).at("x").to(device);
  const auto call = [&] { network({{"x", input}}); };
  const std::int64_t loaded = counters(device).live_bytes;
  call();
  const std::int64_t warm = counters(device).live_bytes;
  for ([[maybe_unused]] const auto iteration : state) {
    state.counters["call_bytes"] = static_cast<double>(peak_bytes_during(call, device) - warm);
  }
  state.counters["kept_bytes"] = static_cast<double>(warm - loaded);
  state.counters["arena_bytes"] = static_cast<double>(network.plan({{"x", input}}).arena_bytes);
}

}  // namespace topos::bench
