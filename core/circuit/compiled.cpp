#include "core/circuit/compiled.hpp"

#include <numeric>

#include <fmt/format.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/circuit/gathers.hpp"

namespace topos::detail::circuit {
namespace {

std::string digest_of(const Pruned& plain, const std::vector<std::uint32_t>& widths,
                      const CircuitOptions& options) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  // A list's length goes in too, so that two lists of lists never give one stream.
  const auto add = [&]<class T>(const std::vector<T>& items) {
    const std::uint64_t count = items.size();
    XXH3_128bits_update(&state, &count, sizeof(count));
    if (count > 0) XXH3_128bits_update(&state, items.data(), count * sizeof(T));
  };

  std::vector<std::uint32_t> words{options.lower_gathers, options.recompute_depths};
  for (const Operation& op : plain.netlist.operations) {
    const auto key = op.key();
    words.insert(words.end(), key.begin(), key.end());
    words.push_back(op.right_terms);
  }
  add(words);
  add(plain.netlist.terms);
  add(plain.netlist.bounds);
  add(plain.roots);
  add(widths);
  for (const Group& group : plain.netlist.groups) {
    add(group.members);
    add(std::vector{group.kind});
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

CompiledCircuit::CompiledCircuit(Pruned plain, std::vector<std::uint32_t> widths,
                                 CircuitOptions options)
    : plain_(std::move(plain)),
      widths_(std::move(widths)),
      options_(options),
      digest_(digest_of(plain_, widths_, options)) {
  std::vector<std::uint32_t> depths = depths_of(plain_.netlist);
  if (options.lower_gathers && !plain_.netlist.groups.empty()) {
    if (Netlist copy = plain_.netlist; lower_gathers(copy) > 0)
      lowered_ = prune(copy, plain_.roots);
  }
  if (lowered_ && options.recompute_depths) {
    depths = depths_of(lowered_->netlist);
  } else if (lowered_) {
    for (WireId wire = 0; wire < lowered_->netlist.size(); ++wire)
      depths[wire] = depths[lowered_->origins[wire]];
    depths.resize(lowered_->netlist.size());
  }
  layers_ = make_layers(lowered().netlist, depths, std::reduce(widths_.begin(), widths_.end()),
                        lowered().roots);
}

CircuitStatistics CompiledCircuit::statistics() const {
  return {.sources = layers_.sources,
          .roots = std::ssize(layers_.roots),
          .layers = std::ssize(layers_.layers),
          .weights = std::ssize(layers_.weights),
          .operations = layers_.values - layers_.sources,
          .gather_reads = std::ssize(layers_.gathers)};
}

}  // namespace topos::detail::circuit
