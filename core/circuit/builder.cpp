#include "core/circuit/builder.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail::circuit {
namespace {

/// An affine operation with fewer terms is inlined.
constexpr std::uint32_t kFewestStoredTerms = 4;

std::uint32_t next_serial() {
  static std::atomic<std::uint32_t> last{0};
  return ++last;
}

}  // namespace

std::string to_string(const Bounds& bounds) {
  const std::string range = fmt::format("[{}, {}]", bounds.min + 0.0F, bounds.max + 0.0F);
  return bounds.is_exact() && bounds.min != bounds.max
             ? fmt::format("{} on a grid of {}", range, bounds.grid)
             : range;
}

Builder::Call::Call(Builder& builder, std::string_view name) : builder_(builder) {
  if (!builder.call_.empty()) return;
  builder.call_ = name;
  outermost_.emplace();
}

Builder::Call::~Call() {
  if (outermost_) builder_.call_ = {};
}

Builder::Builder() : serial_(next_serial()) {}

void Builder::refuse(const std::string& problem) const {
  fail("{}: {}", call_.empty() ? "circuit" : call_, problem);
}

void Builder::refuse(std::string_view operand, const Bounds& found, std::string_view expected,
                     std::string_view remedy) const {
  refuse(fmt::format("{} has the range {}; expected {}: {}", operand, to_string(found), expected,
                     remedy));
}

void Builder::refuse(Wire stranger) const {
  refuse(stranger.circuit_ == 0
             ? std::string("a wire has not been assigned")
             : fmt::format("wire {} belongs to another circuit", stranger.index_));
}

std::vector<WireId> Builder::ids(const std::vector<Wire>& wires) const {
  return map_to_vector(wires, [&](Wire wire) { return id(wire); });
}

bool Builder::is_group(const std::vector<Wire>& wires) const {
  std::vector<WireId> sorted = ids(wires);
  std::ranges::sort(sorted);
  return groups_.contains(sorted);
}

Wire Builder::wire_of(WireId id) const {
  Wire wire;
  wire.circuit_ = serial_;
  wire.index_ = id;
  return wire;
}

float Builder::single(double number) const {
  const auto rounded = static_cast<float>(number);
  if (!std::isfinite(rounded))
    refuse(fmt::format("a weight or bias is {}; expected a finite f32", number));
  return rounded;
}

bool Builder::is_inlined(WireId wire) const {
  const Operation& op = netlist_.operations[wire];
  return op.kind == Kind::affine && op.rounding == Rounding::free &&
         op.left_terms < kFewestStoredTerms && !notes_[wire].is_member;
}

void Builder::set_bounds(Canonical& form) const {
  SumBounds sum(form.bias);
  for (const Term& term : form.terms) sum.add(term.weight, netlist_.bounds[term.wire]);
  form.bounds = form.own_bounds = sum.result();
  form.reach = sum.reach();
}

bool Builder::has_room(const Canonical& form) const {
  const float grid = form.bounds.grid;
  SumBounds sum(form.bias);
  sum.add(1, {-grid, grid, grid});
  for (const Term& term : form.terms) sum.add(term.weight, netlist_.bounds[term.wire]);
  return sum.result().is_exact();
}

Bounds Builder::bounds(const LinearForm& form) const {
  if (form.terms.empty()) return Bounds::of(single(form.bias));
  return is_a_wire(form) ? bounds(form.terms[0].wire) : canonical(form).bounds;
}

Canonical Builder::merged(const LinearForm& form, bool inlines) const {
  double bias = form.bias;
  auto& terms = unmerged_;
  terms.clear();
  for (const auto& [wire, weight] : form.terms) {
    const Operation& op = netlist_.operations[id(wire)];
    if (!is_inlined(wire.index_) || !(inlines || op.is_constant())) {
      terms.emplace_back(wire.index_, weight);
      continue;
    }
    bias += weight * op.left_bias;
    for (const Term& term : netlist_.left(op).terms)
      terms.emplace_back(term.wire, weight * term.weight);
  }
  // A NaN has no place in an order.
  for (const auto& term : terms) {
    if (std::isnan(term.second)) single(term.second);
  }
  std::ranges::sort(terms);

  // Adding +0 leaves one kind of zero.
  Canonical result{single(bias) + 0.0F};
  result.terms.reserve(terms.size());
  for (auto term = terms.begin(); term != terms.end();) {
    const WireId wire = term->first;
    double total = 0;
    for (; term != terms.end() && term->first == wire; ++term) total += term->second;
    if (const float weight = single(total); weight != 0) result.terms.push_back({wire, weight});
  }
  set_bounds(result);
  return result;
}

Canonical Builder::canonical(const LinearForm& form, Rounding rounding) const {
  if (rounding == Rounding::kept) {
    Canonical written{single(form.bias)};
    written.terms.reserve(form.terms.size());
    for (const auto& [wire, weight] : form.terms)
      written.terms.push_back({id(wire), single(weight)});
    set_bounds(written);
    return written;
  }
  if (form.terms.empty()) {
    const Bounds constant = Bounds::of(single(form.bias) + 0.0F);
    return {constant.min, {}, constant, constant, constant.magnitude()};
  }
  Canonical plain = merged(form, /*inlines=*/false);
  if (std::ranges::none_of(plain.terms, [&](Term term) { return is_inlined(term.wire); }))
    return plain;
  Canonical inlined = merged(form, /*inlines=*/true);
  if (plain.bounds.is_exact()) {
    if (!inlined.is_exact_on(plain.bounds.grid)) return plain;
    // Where neither rounds, the two are one value.
    inlined.bounds = both(inlined.bounds, plain.bounds);
    return inlined;
  }
  // Inlining an exact wire into a form that rounds would round at the size of the wire's terms.
  const bool knows_more = std::ranges::any_of(plain.terms, [&](Term term) {
    return is_inlined(term.wire) &&
           (notes_[term.wire].is_narrowed || netlist_.bounds[term.wire].is_exact());
  });
  return knows_more ? std::move(plain) : std::move(inlined);
}

void Builder::make_room() {
  constexpr std::size_t kSmallestTable = 64;
  if (2 * (netlist_.size() + std::size_t{1}) <= table_.size()) return;
  std::vector<Entry> larger(
      std::max(kSmallestTable, std::bit_ceil(4 * netlist_.operations.size())));
  for (const Entry& entry : table_) {
    if (entry.wire == kNoWire) continue;
    std::size_t place = entry.hash;
    while (larger[place &= larger.size() - 1].wire != kNoWire) ++place;
    larger[place] = entry;
  }
  table_ = std::move(larger);
}

Wire Builder::shared(const Operation& operation, FormView left, FormView right,
                     const Bounds& bounds) {
  make_room();
  const WireId added = netlist_.add(operation, left, right, bounds);
  const auto key = netlist_.operations[added].key();
  const auto terms = std::as_bytes(netlist_.operands(netlist_.operations[added]));
  const auto hash = static_cast<std::uint32_t>(
      XXH3_64bits_withSeed(terms.data(), terms.size(), XXH3_64bits(key.data(), sizeof(key))));
  std::size_t place = hash;
  for (; table_[place &= table_.size() - 1].wire != kNoWire; ++place) {
    if (table_[place].hash != hash) continue;
    const WireId known = table_[place].wire;
    const Operation& other = netlist_.operations[known];
    if (other.key() == key && std::ranges::equal(std::as_bytes(netlist_.operands(other)), terms)) {
      netlist_.remove_last();
      return narrowed(wire_of(known), bounds);
    }
  }
  table_[place] = {hash, added};
  notes_.emplace_back();
  return wire_of(added);
}

Wire Builder::narrowed(Wire wire, const Bounds& known) {
  Bounds& bounds = netlist_.bounds[id(wire)];
  if (known == bounds) return wire;
  const Bounds tighter = both(bounds, known);
  if (tighter != bounds) notes_[wire.index_].is_narrowed = true;
  bounds = tighter;
  return wire;
}

Wire Builder::source(const WireRange& declared) {
  int exponent = 0;
  if (declared.grid != 0 && std::frexp(declared.grid, &exponent) != 0.5)
    refuse(fmt::format("the grid is {}; expected a power of two, or 0 for none", declared.grid));
  const double step = declared.grid;
  const auto min =
      static_cast<float>(step == 0 ? declared.min : std::ceil(declared.min / step) * step);
  const auto max =
      static_cast<float>(step == 0 ? declared.max : std::floor(declared.max / step) * step);
  if (!(min <= max) || min == kInfinity || max == -kInfinity) {
    refuse(fmt::format("the range [{}, {}] holds no number{}", declared.min, declared.max,
                       step == 0 ? "" : " of its grid"));
  }
  const Bounds bounds = Bounds::between(min, max, declared.grid);
  if (bounds.grid != declared.grid) {
    refuse(fmt::format(
        "the range is [{}, {}]; with a grid of {}, declare a min and a max within 2^24 steps of 0",
        declared.min, declared.max, declared.grid));
  }
  const Operation op{.kind = Kind::source, .subject = static_cast<std::uint32_t>(sources_.size())};
  const Wire wire = shared(op, {}, {}, bounds);
  sources_.push_back(bounds);
  return wire;
}

Wire Builder::affine(const LinearForm& form, Rounding rounding, Slope slope) {
  if (rounding == Rounding::free && is_a_wire(form)) return wire_of(id(form.terms[0].wire));
  const Canonical sum = canonical(form, rounding);
  if (rounding == Rounding::free && is_a_wire(sum)) return wire_of(sum.terms[0].wire);
  return narrowed(shared({Kind::affine, slope, rounding}, sum.view(), {}, sum.own_bounds),
                  sum.bounds);
}

Wire Builder::reglu(const LinearForm& left, const LinearForm& gate, Rounding rounding,
                    Slope slope) {
  const Canonical a = canonical(left, rounding);
  const Canonical b = canonical(gate, rounding);
  const Bounds bounds = product_bounds(a.bounds, relu_bounds(b.bounds));
  if (rounding == Rounding::free && b.is_constant() && bounds.is_finite()) {
    if (a.is_constant() || b.bias <= 0) return affine(bounds.min);
    if (b.bias == 1 && slope != Slope::none) return affine(left);
  }
  return shared({Kind::reglu, slope, rounding}, a.view(), b.view(), bounds);
}

Wire Builder::boolean(const LinearForm& score, Slope slope) {
  const Canonical x = canonical(score);
  if (!(x.bounds.min >= 0 && x.bounds.max <= 1)) {
    refuse("the score", x.bounds, "one within [0, 1]",
           x.bounds.is_finite() ? "declare a min and a max on its sources, or clamp it"
                                : "declare a min and a max on its sources");
  }
  if (x.is_constant()) return affine(x.bias >= 0.5F ? 1 : 0);
  return shared({Kind::boolean, slope}, x.view(), {}, kBit);
}

Wire Builder::read(const std::vector<Wire>& table, const LinearForm& index, ReadOptions options) {
  if (table.empty() || table.size() > kLongestTable)
    refuse(fmt::format("the table has {} entries; expected 1 to 2^23", table.size()));
  const auto entries = map_to_vector(table, [&](Wire entry) { return Term{id(entry), 1}; });

  const Canonical at = canonical(index);
  const auto length = static_cast<float>(table.size());
  const auto position = [&](float x) {
    return static_cast<std::size_t>(std::clamp(x, 0.0F, length - 1));
  };
  const bool may_be_zero = (options.below == TableEdge::zero && at.bounds.min < 0) ||
                           (options.above == TableEdge::zero && at.bounds.max >= length);
  if (at.is_constant()) return may_be_zero ? affine(0) : table[position(at.bias)];
  Bounds bounds;
  if (at.bounds.is_finite()) {
    bounds = may_be_zero ? Bounds::of(0) : this->bounds(table[position(at.bounds.min)]);
    for (std::size_t i = position(at.bounds.min); i <= position(at.bounds.max); ++i)
      bounds = either(bounds, netlist_.bounds[entries[i].wire]);
  }
  return shared({Kind::read, slope_of(options.slope), Rounding::free, options.below, options.above},
                at.view(), {0, entries}, bounds);
}

void Builder::declare(const std::vector<Wire>& members, OneHot kind) {
  if (members.empty() || members.size() > kLongestTable)
    refuse(fmt::format("the group has {} members; expected 1 to 2^23", members.size()));
  std::vector<WireId> sorted = ids(members);
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
    refuse(fmt::format("wire {} is listed twice; expected distinct members", *twice));
  for (const WireId member : sorted) {
    const Bounds& bounds = netlist_.bounds[member];
    if (!(bounds.min <= 0 && bounds.max >= 0) && !(bounds.min <= 1 && bounds.max >= 1)) {
      refuse(fmt::format("wire {}", member), bounds, "one that holds 0 or 1",
             "declare only bits as members");
    }
  }

  const auto [known, is_new] = groups_.try_emplace(std::move(sorted), netlist_.groups.size());
  if (is_new) netlist_.groups.push_back({ids(members), kind});
  if (kind == OneHot::exactly_one) netlist_.groups[known->second].kind = kind;
  for (const Wire member : members) notes_[id(narrowed(member, kBit))].is_member = true;
}

void Builder::promise(const std::vector<Wire>& members, OneHot kind) {
  declare(members, kind);
  promises_.push_back({ids(members), kind});
}

}  // namespace topos::detail::circuit
