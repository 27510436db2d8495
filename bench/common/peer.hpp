#pragma once

// What a peer library is given and must do. Nothing here depends on topos.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace topos::bench {

/// Compressed sparse rows with 32-bit indices, which every peer takes and is fastest with.
struct Csr {
  std::int32_t height = 0;
  std::int32_t width = 0;
  std::vector<std::int32_t> offsets;
  std::vector<std::int32_t> columns;
  std::vector<float> values;
};

/// `clamp(y + bias, 0, cap)`.
struct Activation {
  float bias = 0;
  float cap = 0;
};

/// `y = activation(matrix * y)` for each matrix in turn. `y` is row-major with a column for each
/// record, the layout in which every CSR library is fastest.
struct Problem {
  std::vector<Csr> matrices;
  std::optional<Activation> activation;
  std::int64_t batch = 0;
  std::vector<float> input;

  /// Records times stored weights.
  std::int64_t nominal_edges() const;
  /// The most rows that `y` has after any matrix.
  std::int64_t tallest() const;
};

/// A problem made ready to run: its conversions, allocations and copies are behind it.
class Solver {
 public:
  virtual ~Solver() = default;

  /// Solves the problem, and returns when the work has finished. Only this is timed.
  virtual void run() = 0;
  /// The last run's `y`.
  virtual std::vector<float> answer() const = 0;
  /// The multiply-adds of one run, if it skips any.
  virtual std::optional<std::int64_t> executed_edges() { return std::nullopt; }
};

struct Peer {
  std::string name;
  std::string version;
  /// The solver may refer to the problem.
  std::function<std::unique_ptr<Solver>(const Problem&)> prepare;
};

}  // namespace topos::bench
