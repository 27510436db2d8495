#pragma once

// What a peer library must do. Nothing here depends on topos.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace topos::bench {

/// A problem made ready to run: its conversions, allocations and copies are behind it.
class Solver {
 public:
  virtual ~Solver() = default;

  /// Solves the problem, and returns when the work has finished. Only this is timed.
  virtual void run() = 0;
  /// The last run's result, in row-major order.
  virtual std::vector<float> answer() const = 0;
  /// The multiply-adds of one run of a sparse problem, if it skips any.
  virtual std::optional<std::int64_t> executed_edges() { return std::nullopt; }
};

template <class Problem>
struct Peer {
  std::string name;
  std::string version;
  /// The solver may refer to the problem.
  std::function<std::unique_ptr<Solver>(const Problem&)> prepare;
};

}  // namespace topos::bench
