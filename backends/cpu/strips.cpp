#include "backends/cpu/strips.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "backends/cpu/cache.hpp"
#include "backends/cpu/parallel.hpp"
#include "core/ops/primitives.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::detail::cpu {
namespace {

/// Copies the elements that `access` reads, with each position moved by its index times `stride`.
template <class Word>
void read_indexed(const Word* source, const Access& access, const std::int64_t* indices,
                  std::int64_t stride, std::int64_t begin, std::int64_t count, Word* out) {
  access.for_each_run(begin, count, [&](std::int64_t done, std::int64_t first, Access::Axis run) {
    for (std::int64_t i = 0; i < run.length; ++i)
      out[done + i] = source[first + i * run.stride + indices[done + i] * stride];
  });
}

/// See Strips::Node::period. Writing a load out pays only if several strips will read it.
std::int64_t period_of(const Access& access, std::int64_t longest) {
  if (access.is_uniform()) return 1;
  if (longest < 4 * kStrip || access.axes.front().stride != 0) return 0;
  std::int64_t period = 1;
  for (const Access::Axis& axis : std::span(access.axes).subspan(1)) period *= axis.length;
  return period <= kStrip ? period : 0;
}

bool divides_block(std::int64_t period) {
  static_assert(std::has_single_bit(static_cast<std::uint64_t>(kCascadeBlock)));
  return period <= kCascadeBlock && std::has_single_bit(static_cast<std::uint64_t>(period));
}

/// What an elementwise node does to its operand number `running`, if a cascade can do it.
std::optional<Link::Kind> link_of(const Expression::Node& node, std::size_t running) {
  if (node.dtype != DType::f32) return std::nullopt;
  if (node.primitive == &kAdd) return Link::Kind::add;
  if (node.primitive == &kSubtract)
    return running == 0 ? Link::Kind::subtract : Link::Kind::subtract_from;
  if (node.primitive == &kMultiply) return Link::Kind::multiply;
  if (node.primitive == &kDivide)
    return running == 0 ? Link::Kind::divide : Link::Kind::divide_into;
  if (node.primitive == &kStrongMultiply) return Link::Kind::strong_multiply;
  if (node.primitive == &kStrongDivide)
    return running == 0 ? Link::Kind::strong_divide : Link::Kind::strong_divide_into;
  if (node.primitive == &kMaximum) return Link::Kind::maximum;
  if (node.primitive == &kMinimum) return Link::Kind::minimum;
  return std::nullopt;
}

}  // namespace

Strips::Strips(const Expression& expression, Target target, std::int64_t longest)
    : cascade_(cascade_loop(target)), length_(std::min(longest, kStrip)) {
  for (const Expression::Node& given : expression.nodes) {
    Node& node = nodes_.emplace_back(Node{given, size_of(given.dtype)});
    if (node.kind == Kind::load) {
      node.reader = view_reader(target, node.size);
      node.period = period_of(node.access, longest);
    } else if (node.kind == Kind::result) {
      result_size_ = node.size;
    } else if (node.kind == Kind::apply) {
      node.loop = loop_finder(target)(given.primitive->name, nodes_[node.operands.back()].dtype,
                                      node.dtype);
    }
  }
  if (cascade_ != nullptr) form_cascades();
  assign_slots();
}

void Strips::form_cascades() {
  std::vector<int> readers(nodes_.size());
  for (const Node& node : nodes_) {
    for (const std::size_t operand : node.operands) ++readers[operand];
  }
  for (Node& node : nodes_) {
    if (!link_of(node, 0)) continue;
    const auto extends = [&](std::size_t operand) {
      return readers[operand] == 1 && !nodes_[operand].links.empty() &&
             nodes_[operand].links.size() < kMostLinks;
    };
    const std::size_t running = extends(node.operands[0]) || !extends(node.operands[1]) ? 0 : 1;
    const std::size_t other = node.operands[1 - running];
    if (Node& before = nodes_[node.operands[running]]; extends(node.operands[running])) {
      before.is_absorbed = true;
      node.links = std::exchange(before.links, {});
      node.operands = std::exchange(before.operands, {});
    } else {
      node.links = {Link::Kind::load};
      node.operands.pop_back();
    }
    node.links.push_back(*link_of(node, running));
    node.operands.push_back(other);
  }

  for (Node& node : std::span(nodes_).first(nodes_.size() - 1)) node.feeds_cascades = true;
  for (const Node& node : nodes_) {
    for (const std::size_t operand : node.operands)
      nodes_[operand].feeds_cascades &= !node.links.empty();
  }
  for (const Node& node : nodes_) {
    if (node.kind != Kind::load || !node.feeds_cascades || node.period > 0) continue;
    const Access::Axis inner = node.access.axes.back();
    if (inner.stride == 0 && inner.length >= kStrip / 2) run_ = inner.length;
  }
  const auto needs_no_strip = [&](const Node& node) {
    if (node.is_absorbed || node.kind == Kind::result) return true;
    if (node.kind != Kind::load || !node.feeds_cascades) return false;
    return divides_block(node.period) || node.access.is_identity() || has_runs(node);
  };
  if (!nodes_.back().links.empty() && std::all_of(nodes_.begin(), nodes_.end() - 1, needs_no_strip))
    longest_pass_ = std::numeric_limits<std::int64_t>::max();
}

void Strips::assign_slots() {
  std::vector<std::size_t> last_reader(nodes_.size());
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    for (const std::size_t operand : nodes_[i].operands) last_reader[operand] = i;
  }
  std::vector<std::size_t> free_slots;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    if (node.is_absorbed) continue;
    // A periodic load is filled once, so it shares its slot with no other node.
    if (free_slots.empty() || node.period > 0) free_slots.push_back(slots_++);
    node.slot = free_slots.back();
    free_slots.pop_back();
    for (const std::size_t operand : node.operands) {
      if (last_reader[operand] != i || nodes_[operand].period > 0) continue;
      free_slots.push_back(nodes_[operand].slot);
      last_reader[operand] = 0;
    }
    slot_bytes_ = std::max<std::size_t>(
        slot_bytes_,
        divide_up((length_ + node.period) * node.size, kCacheLineBytes) * kCacheLineBytes);
  }
}

std::optional<std::int64_t> Strips::uniform_run() const {
  const Node& last = nodes_.back();
  if (last.links.empty()) return std::nullopt;
  const Node& first = nodes_[last.operands[0]];
  const auto is_uniform = [&](std::size_t operand) {
    const Node& node = nodes_[operand];
    return node.kind == Kind::load && (node.period == 1 || has_runs(node));
  };
  if (first.kind != Kind::load || first.period > 0 || !first.access.is_identity() ||
      !std::all_of(last.operands.begin() + 1, last.operands.end(), is_uniform)) {
    return std::nullopt;
  }
  return run_ > 0 ? run_ : first.access.axes[0].length;
}

void Strips::write_all(const Frame& frame, std::int64_t elements, std::byte* out,
                       const std::byte* results) const {
  // Long enough for the hardware prefetcher, short enough to balance.
  constexpr std::int64_t kTask = 32 * kStrip;
  parallel(divide_up(elements, kTask), elements * cost(), [&](Tasks& tasks) {
    Evaluator evaluator(*this, frame);
    while (const auto task = tasks.next()) {
      const Piece piece(*task, kTask, elements);
      evaluator.write(piece.begin, piece.count, out + piece.begin * size(),
                      results + piece.begin * result_size_);
    }
  });
}

Strips::Evaluator::Evaluator(const Strips& strips, const Frame& frame) : strips_(strips) {
  // An elementwise step may be overwriting a donated argument, and so must not fail halfway.
  if (!strips.is_result())
    slots_.emplace(strips.slots_ * strips.slot_bytes_, HostBuffer::Limit::waived);
  for (std::size_t i = 0; i < strips.nodes_.size(); ++i) {
    const Node& node = strips.nodes_[i];
    places_[i].extent = Link::Extent::whole;
    if (!node.reads_value()) continue;
    places_[i].source = frame.address(node.value);
    if (node.period == 0) continue;
    if (divides_block(node.period))
      places_[i].extent = node.period == 1 ? Link::Extent::element : Link::Extent::block;
    places_[i].source = static_cast<const std::byte*>(
        node.reader(places_[i].source, node.access, 0, strips.length_ + node.period - 1, slot(i)));
  }
}

std::byte* Strips::Evaluator::slot(std::size_t node) {
  return slots_->data() + strips_.nodes_[node].slot * strips_.slot_bytes_;
}

void Strips::Evaluator::load(std::size_t node, std::int64_t begin, std::int64_t count,
                             void* target) {
  const Node& what = strips_.nodes_[node];
  Place& place = places_[node];
  if (what.period > 0) {
    place.strip =
        place.source + (what.period == 1 ? 0 : divided(begin, what.period).remainder * what.size);
    return;
  }
  const Access::Axis inner = what.access.axes.back();
  if (what.feeds_cascades && inner.stride == 0 &&
      divided(begin, inner.length).remainder + count <= inner.length) {
    place.extent = Link::Extent::element;
    place.strip = place.source + what.access.position(begin) * what.size;
    return;
  }
  place.extent = Link::Extent::whole;
  place.strip = what.reader(place.source, what.access, begin, count, target);
}

std::span<Link> Strips::Evaluator::links_of(std::size_t node, Links& room) const {
  const Node& cascade = strips_.nodes_[node];
  for (std::size_t k = 0; k < cascade.links.size(); ++k) {
    const Place& operand = places_[cascade.operands[k]];
    room[k] = {cascade.links[k], operand.extent, static_cast<const float*>(operand.strip)};
  }
  return std::span(room).first(cascade.links.size());
}

std::span<Link> Strips::Evaluator::links(std::int64_t begin, Links& room) {
  for (const std::size_t operand : strips_.nodes_.back().operands) load(operand, begin, 1, nullptr);
  return links_of(strips_.nodes_.size() - 1, room);
}

const void* Strips::Evaluator::evaluate(std::int64_t begin, std::int64_t count,
                                        const std::byte* results, void* out) {
  const std::size_t last = strips_.nodes_.size() - 1;
  for (std::size_t i = 0; i <= last; ++i) {
    const Node& node = strips_.nodes_[i];
    if (node.is_absorbed) continue;
    if (node.kind == Kind::result) {
      places_[i].strip = results;
      continue;
    }
    void* target = i == last && out != nullptr ? out : slot(i);
    if (node.kind == Kind::load) {
      load(i, begin, count, target);
      continue;
    }
    places_[i].strip = target;
    if (!node.links.empty()) {
      Links room;
      strips_.cascade_(links_of(i, room), count, static_cast<float*>(target));
    } else if (node.kind == Kind::apply) {
      LoopOperands operands{};
      for (std::size_t k = 0; k < node.operands.size(); ++k)
        operands[k] = places_[node.operands[k]].strip;
      node.loop(target, operands, count);
    } else if (node.kind == Kind::index) {
      node.access.positions(begin,
                            {static_cast<std::int64_t*>(target), static_cast<std::size_t>(count)});
    } else {
      dispatch_width(node.size, [&]<class Word>(Word) {
        read_indexed(reinterpret_cast<const Word*>(places_[i].source), node.access,
                     static_cast<const std::int64_t*>(places_[node.operands[0]].strip),
                     node.along.stride, begin, count, static_cast<Word*>(target));
      });
    }
  }
  return places_[last].strip;
}

const void* Strips::Evaluator::read(std::int64_t begin, std::int64_t count) {
  return evaluate(begin, count, nullptr, nullptr);
}

const void* Strips::Evaluator::read(std::int64_t begin, std::int64_t count, void* room) {
  const Node& last = strips_.nodes_.back();
  if (last.kind == Kind::load && last.period == 0) return evaluate(begin, count, nullptr, room);
  write(begin, count, room);
  return room;
}

Lookahead Strips::Evaluator::lookahead(std::int64_t begin, std::int64_t count) const {
  const Node& node = strips_.nodes_.back();
  if (node.kind != Kind::load || node.period > 0 || node.access.axes.back().stride != 1) return {};
  const auto address = [&](std::int64_t index) {
    return reinterpret_cast<std::uintptr_t>(places_[0].source) +
           node.access.position(index) * node.size;
  };
  const std::int64_t run = node.access.axes.back().length;
  const std::int64_t first = std::min(count, run - divided(begin, run).remainder);
  const std::uintptr_t start = address(begin);
  return {start, start + first * node.size, first < count ? address(begin + first) : 0};
}

void Strips::Evaluator::write(std::int64_t begin, std::int64_t count, void* out,
                              const void* results) {
  const std::int64_t run = strips_.run_;
  for (std::int64_t done = 0, part = 0; done < count; done += part) {
    part = std::min(strips_.longest_pass_, count - done);
    if (run > 0) part = std::min(part, run - divided(begin + done, run).remainder);
    std::byte* target = static_cast<std::byte*>(out) + done * strips_.size();
    const void* values =
        evaluate(begin + done, part,
                 static_cast<const std::byte*>(results) + done * strips_.result_size_, target);
    if (values != target) std::memcpy(target, values, part * strips_.size());
  }
}

}  // namespace topos::detail::cpu
