#include "backends/cpu/strips.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/parallel.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::detail::cpu {
namespace {

/// Copies the elements that `access` reads at `count` indices from `begin`. If they already lie
/// side by side, gives their address instead.
template <class Word>
const Word* read_view(const Word* source, const Access& access, std::int64_t begin,
                      std::int64_t count, Word* out) {
  const Word* strip = out;
  access.for_each_run(begin, count, [&](std::int64_t done, std::int64_t first, Access::Axis run) {
    if (run.stride == 1 && run.length == count) {
      strip = source + first;
    } else if (run.stride == 1) {
      std::copy_n(source + first, run.length, out + done);
    } else if (run.stride == 0) {
      std::fill_n(out + done, run.length, source[first]);
    } else {
      for (std::int64_t i = 0; i < run.length; ++i) out[done + i] = source[first + i * run.stride];
    }
  });
  return strip;
}

/// The same, with each position moved by its index times `stride`.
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

}  // namespace

Strips::Strips(const Expression& expression, Target target, std::int64_t longest)
    : length_(std::min(longest, kStrip)) {
  constexpr std::int64_t kCacheLine = 64;
  const std::vector<Expression::Node>& nodes = expression.nodes;
  std::vector<std::size_t> last_reader(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::size_t operand : nodes[i].operands) last_reader[operand] = i;
  }

  std::vector<std::size_t> free_slots;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    Node node{nodes[i], size_of(nodes[i].dtype)};
    if (node.kind == Kind::load) node.period = period_of(node.access, longest);
    if (node.kind == Kind::result) result_size_ = node.size;
    if (node.kind == Kind::apply) {
      node.loop = loop_finder(target)(*nodes[i].primitive, nodes[node.operands.back()].dtype,
                                      nodes[i].dtype);
    }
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
        slot_bytes_, divide_up((length_ + node.period) * node.size, kCacheLine) * kCacheLine);
    nodes_.push_back(std::move(node));
  }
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
  if (!strips.is_result()) slots_.emplace(strips.slots_ * strips.slot_bytes_);
  for (std::size_t i = 0; i < strips.nodes_.size(); ++i) {
    const Node& node = strips.nodes_[i];
    if (!node.reads_value()) continue;
    places_[i].source = frame.address(node.value);
    if (node.period == 0) continue;
    dispatch_width(node.size, [&]<class Word>(Word) {
      auto* words = reinterpret_cast<Word*>(slot(i));
      const Word* values = read_view(reinterpret_cast<const Word*>(places_[i].source), node.access,
                                     0, strips.length_ + node.period - 1, words);
      places_[i].source = reinterpret_cast<const std::byte*>(values);
    });
  }
}

std::byte* Strips::Evaluator::slot(std::size_t node) {
  return slots_->data() + strips_.nodes_[node].slot * strips_.slot_bytes_;
}

const void* Strips::Evaluator::evaluate(std::int64_t begin, std::int64_t count,
                                        const std::byte* results, void* out) {
  const std::size_t last = strips_.nodes_.size() - 1;
  for (std::size_t i = 0; i <= last; ++i) {
    const Node& node = strips_.nodes_[i];
    if (node.kind == Kind::result) {
      places_[i].strip = results;
      continue;
    }
    void* target = i == last && out != nullptr ? out : slot(i);
    if (node.kind == Kind::apply) {
      LoopOperands operands{};
      for (std::size_t k = 0; k < node.operands.size(); ++k)
        operands[k] = places_[node.operands[k]].strip;
      node.loop(target, operands, count);
      places_[i].strip = target;
    } else if (node.kind == Kind::index) {
      node.access.positions(begin,
                            {static_cast<std::int64_t*>(target), static_cast<std::size_t>(count)});
      places_[i].strip = target;
    } else if (node.period > 0) {
      places_[i].strip = places_[i].source + begin % node.period * node.size;
    } else {
      places_[i].strip = dispatch_width(node.size, [&]<class Word>(Word) -> const void* {
        const auto* source = reinterpret_cast<const Word*>(places_[i].source);
        auto* words = static_cast<Word*>(target);
        if (node.kind == Kind::load) return read_view(source, node.access, begin, count, words);
        const auto* indices = static_cast<const std::int64_t*>(places_[node.operands[0]].strip);
        read_indexed(source, node.access, indices, node.along.stride, begin, count, words);
        return target;
      });
    }
  }
  return places_[last].strip;
}

const void* Strips::Evaluator::read(std::int64_t begin, std::int64_t count) {
  return evaluate(begin, count, nullptr, nullptr);
}

void Strips::Evaluator::write(std::int64_t begin, std::int64_t count, void* out,
                              const void* results) {
  for (std::int64_t done = 0; done < count; done += kStrip) {
    const std::int64_t part = std::min(kStrip, count - done);
    std::byte* target = static_cast<std::byte*>(out) + done * strips_.size();
    const void* values =
        evaluate(begin + done, part,
                 static_cast<const std::byte*>(results) + done * strips_.result_size_, target);
    if (values != target) std::memcpy(target, values, part * strips_.size());
  }
}

}  // namespace topos::detail::cpu
