#include "core/circuit/group_check.hpp"

#include <algorithm>

#include "core/circuit/builder.hpp"

namespace topos::detail::circuit {
namespace {

/// The sum of the squares of how far each member is from a bit, and their sum from what it may be.
WireId add_fault(Netlist& netlist, const Group& group) {
  std::vector<Term> members, squares;
  const auto add_square = [&](WireId wire) {
    const std::array same{Term{wire, 1}};
    squares.push_back({netlist.add({Kind::product}, {0, same}, {0, same}), 1});
  };
  const auto off_a_bit = [&](WireId wire) {
    const std::array plus{Term{wire, 1}}, minus{Term{wire, -1}};
    return netlist.add({Kind::product}, {0, plus}, {1, minus});
  };
  for (const WireId member : group.members) {
    members.push_back({member, 1});
    add_square(off_a_bit(member));
  }
  add_square(group.kind == OneHot::exactly_one
                 ? netlist.add({Kind::affine}, {-1, members})
                 : off_a_bit(netlist.add({Kind::affine}, {0, members})));
  return netlist.add({Kind::affine}, {0, squares});
}

}  // namespace

CompiledCircuit::Ref group_faults(const Builder& builder, std::span<const WireId> live) {
  if (builder.promises().empty()) return nullptr;
  const auto is_live = [&](WireId wire) { return std::ranges::binary_search(live, wire); };
  Netlist netlist = builder.netlist();
  std::vector<WireId> roots;
  bool is_needed = false;
  for (const Group& group : builder.promises()) {
    const bool is_read = std::ranges::any_of(group.members, is_live);
    roots.push_back(is_read ? add_fault(netlist, group) : netlist.add({Kind::affine}));
    is_needed = is_needed || is_read;
  }
  if (!is_needed) return nullptr;
  const std::vector widths{static_cast<std::uint32_t>(builder.sources().size())};
  return std::make_shared<const CompiledCircuit>(prune(netlist, roots), widths, CircuitOptions{});
}

}  // namespace topos::detail::circuit
