#pragma once

// What the harness times. It knows no kind of problem: `make_case` hides the problem's type.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bench/common/peer.hpp"
#include "topos/files.hpp"

namespace topos::bench {

enum class Unit : std::uint8_t { edges, flops, bytes, records };

/// How much one run does, whoever runs it.
struct Work {
  Unit unit;
  std::int64_t amount;
};

/// One computation, as topos takes it.
struct Workload {
  /// Jitted, unless the case times an eager operation. It runs where its arguments lie.
  std::function<Tensor(const io::NamedTensors&)> function;
  io::NamedTensors arguments;
  Work work;
  /// What the function has captured and the Python peers need.
  io::NamedTensors constants;
  /// True if a peer's answer is the transpose of the function's result.
  bool transposed = false;
  /// How many elements of a peer's answer may differ by more than rounding.
  std::int64_t allowed_mismatches = 0;
  /// What a peer's answer is compared with, if the function's result says too little. Not timed.
  std::function<Tensor(const io::NamedTensors&)> answer;
};

/// A workload that has not been made yet, and the peers to set against it.
struct Case {
  struct Rival {
    std::string name;
    std::string version;
  };

  struct Made {
    Workload workload;
    /// Prepares the rival of that position. The solver must not outlive this function.
    std::function<std::unique_ptr<Solver>(std::size_t rival)> prepare;
  };

  std::string name;
  std::function<Made()> make;
  std::vector<Rival> rivals;
  /// The function that solves it in the scripts of bench/peers, or empty if they leave it out.
  std::string python_family;
  /// The name of the same case at a tenth of the size, if this one is there to show growth.
  std::string tenth;
};

/// Marks `large` as `small` at ten times the size. Only topos runs it.
inline Case tenfold(const Case& small, Case large) {
  large.tenth = small.name;
  large.rivals.clear();
  large.python_family.clear();
  return large;
}

/// `make` returns a pair: the problem as the peers take it, and the same as a Workload.
template <class Problem, class Make>
Case make_case(std::string name, Make make, const std::vector<Peer<Problem>>& peers) {
  Case made{.name = std::move(name)};
  made.make = [make, peers] {
    std::pair<Problem, Workload> posed = make();
    return Case::Made{std::move(posed.second),
                      [problem = std::make_shared<const Problem>(std::move(posed.first)),
                       peers](std::size_t rival) { return peers[rival].prepare(*problem); }};
  };
  for (const Peer<Problem>& peer : peers) {
    made.rivals.push_back({peer.name, peer.version});
  }
  return made;
}

}  // namespace topos::bench
