#include "core/circuit/gathers.hpp"

#include <algorithm>
#include <map>

#include "core/tensor/map_to_vector.hpp"

namespace topos::detail::circuit {
namespace {

class GatherMatcher {
 public:
  explicit GatherMatcher(Netlist& netlist) : netlist_(netlist), is_member_(netlist.size()) {
    for (std::uint32_t number = 0; number < netlist.groups.size(); ++number) {
      std::vector<WireId> members = netlist.groups[number].members;
      for (const WireId member : members) is_member_[member] = true;
      std::ranges::sort(members);
      groups_.emplace(std::move(members), number);
    }
  }

  bool lower(WireId wire) {
    Operation& sum = netlist_.operations[wire];
    if (sum.kind != Kind::affine || sum.left_terms == 0) return false;
    std::map<WireId, WireId> candidates;
    for (const Term& term : netlist_.left(sum).terms) {
      const auto product = term.weight == 1 ? factors(term.wire) : std::nullopt;
      if (!product || !candidates.insert(*product).second) return false;
    }
    const auto group = groups_.find(map_to_vector(std::views::keys(candidates), std::identity()));
    if (group == groups_.end()) return false;

    Term* entry = &netlist_.terms[sum.first_term];
    for (const WireId member : netlist_.groups[group->second].members)
      (entry++)->wire = candidates[member];
    sum.kind = Kind::gather;
    sum.subject = group->second;
    sum.right_terms = std::exchange(sum.left_terms, 0);
    return true;
  }

 private:
  /// The member and the finite candidate that `wire` is the product of.
  std::optional<std::pair<WireId, WireId>> factors(WireId wire) const {
    const Operation& op = netlist_.operations[wire];
    if (op.kind != Kind::reglu) return std::nullopt;
    if (!is_a_wire(netlist_.left(op)) || !is_a_wire(netlist_.right(op))) return std::nullopt;
    const WireId left = netlist_.left(op).terms[0].wire;
    const WireId gate = netlist_.right(op).terms[0].wire;
    if (is_member_[gate] && netlist_.bounds[left].is_finite()) return std::pair{gate, left};
    // A relu leaves a candidate as it is only if that is never negative.
    const Bounds& gated = netlist_.bounds[gate];
    if (is_member_[left] && gated.is_finite() && gated.min >= 0) return std::pair{left, gate};
    return std::nullopt;
  }

  Netlist& netlist_;
  std::vector<bool> is_member_;
  /// By their sorted members.
  std::map<std::vector<WireId>, std::uint32_t> groups_;
};

}  // namespace

std::int64_t lower_gathers(Netlist& netlist) {
  GatherMatcher matcher(netlist);
  std::int64_t reads = 0;
  for (WireId wire = 0; wire < netlist.size(); ++wire) reads += matcher.lower(wire) ? 1 : 0;
  return reads;
}

}  // namespace topos::detail::circuit
