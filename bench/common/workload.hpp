#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "bench/common/peer.hpp"
#include "topos/tensor.hpp"

namespace topos::bench {

/// One computation, as topos takes it and as the peers do.
struct Workload {
  /// Jitted. It runs where its argument lies.
  std::function<Tensor(const Tensor&)> function;
  Tensor input;
  /// True if `input` and the result have a row for each record, unlike the problem's `y`.
  bool transposed = false;
  Problem problem;

  /// A result of `function`, on the host and laid out as a peer's answer.
  Tensor as_answer(const Tensor& result) const;
};

/// A workload that has not been made yet, and the peers to set against it.
struct Case {
  std::string name;
  std::function<Workload()> make;
  std::vector<Peer> peers;
  /// Whether `--export` writes it for the peers in other languages.
  bool exported = false;
};

/// `random:WIDTHxDEPTH` or `radixnet:WIDTHxDEPTH`, with its generated input.
Case generated_network(const std::string& model, std::int64_t batch, std::vector<Peer> peers);

/// The Graph Challenge's layers and images, from `challenge/` in the folder `data`.
Case challenge_network(const std::filesystem::path& data, std::vector<Peer> peers);

/// Square sparse matrices with even and very uneven rows, 32 entries long on average, times dense
/// ones of 1 to 60,000 columns. If `smoke`, two tiny ones.
std::vector<Case> products(bool smoke, const Peer& peer);

}  // namespace topos::bench
