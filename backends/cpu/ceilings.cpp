#include "backends/cpu/ceilings.hpp"

#include <chrono>
#include <limits>
#include <utility>
#include <vector>

#include "backends/cpu/parallel.hpp"
#include "core/tensor/buffer.hpp"
#include "core/tensor/limits.hpp"

namespace topos::detail::cpu {
namespace {

/// Calls `work` with each number below `tasks`, and gives the seconds from the first start to the
/// last end. On a busy machine, waking and joining the threads can take far longer than that.
double seconds_on_all_threads(std::int64_t tasks, FunctionRef<void(std::int64_t)> work) {
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::time_point> starts(tasks), ends(tasks);
  parallel_for(tasks, std::numeric_limits<std::int64_t>::max(), [&](std::int64_t task) {
    starts[task] = Clock::now();
    work(task);
    ends[task] = Clock::now();
  });
  return std::chrono::duration<double>(std::ranges::max(ends) - std::ranges::min(starts)).count();
}

double arithmetic_ceiling(std::int64_t (*multiply_adds)()) {
  const std::int64_t tasks = host_threads();
  return static_cast<double>(multiply_adds() * tasks) * best_rate([&](std::int64_t rounds) {
           return seconds_on_all_threads(rounds * tasks, [&](std::int64_t) { multiply_adds(); });
         });
}

double bandwidth_ceiling(const CeilingLoops& loops) {
  // Far more than a cache holds.
  constexpr std::int64_t kMostBytes = std::int64_t{1} << 30;
  constexpr std::int64_t kPieceBytes = std::int64_t{1} << 20;
  constexpr std::int64_t kPiece = kPieceBytes / sizeof(float);
  constexpr std::int64_t kPiecesOfAThread = 8;
  const std::int64_t pieces =
      divide_up(std::clamp<std::int64_t>(host_memory_limit() / 2, 1, kMostBytes), kPieceBytes);
  HostBuffer buffer(pieces * kPieceBytes);
  const auto piece = [&](std::int64_t task) {
    return buffer.data<float>() + task % pieces * kPiece;
  };
  seconds_on_all_threads(pieces, [&](std::int64_t task) { std::fill_n(piece(task), kPiece, 1); });
  // Each trial goes on from where the last stopped, so it finds nothing in a cache.
  const std::int64_t in_a_round = kPiecesOfAThread * host_threads();
  std::int64_t next = 0;
  return static_cast<double>(in_a_round * kPieceBytes) * best_rate([&](std::int64_t rounds) {
           const std::int64_t first = std::exchange(next, next + rounds * in_a_round);
           return seconds_on_all_threads(
               next - first, [&](std::int64_t task) { loops.read(piece(first + task), kPiece); });
         });
}

}  // namespace

Ceilings ceilings() {
  const CeilingLoops loops = ceiling_loops(chosen_target());
  return {arithmetic_ceiling(loops.f32_multiply_adds), arithmetic_ceiling(loops.f64_multiply_adds),
          bandwidth_ceiling(loops)};
}

}  // namespace topos::detail::cpu
