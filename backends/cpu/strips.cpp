#include "backends/cpu/strips.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "backends/cpu/cache.hpp"
#include "backends/cpu/parallel.hpp"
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

/// See Strips::Reading::period. Writing a load out pays only if several strips will read it.
std::int64_t period_of(const Access& access, std::int64_t longest) {
  if (access.is_uniform()) return 1;
  if (longest < 4 * kStrip || access.axes.front().stride != 0) return 0;
  std::int64_t period = 1;
  for (const Access::Axis& axis : std::span(access.axes).subspan(1)) period *= axis.length;
  return period <= kStrip ? period : 0;
}

/// Whether a strip is mostly read where it lies, just before the next one.
bool lies_in_order(const Access& access) {
  return access.axes.back().stride == 1 &&
         (access.axes.size() == 1 || access.axes.back().length >= kStrip);
}

bool divides_block(std::int64_t period) {
  static_assert(std::has_single_bit(static_cast<std::uint64_t>(accumulator::kBlock)));
  return period <= accumulator::kBlock && std::has_single_bit(static_cast<std::uint64_t>(period));
}

/// The machine pays where it keeps a value in registers, spares writing out a broadcast, or
/// prefetches for two f32 arrays that outgrow L2. Any other operation is faster as its own loop. So
/// are all on the baseline, where the machine may have no vectors but the compiler's loops do.
void keep_accumulated_where_it_pays(std::span<accumulator::Value> nodes, Target target,
                                    std::int64_t longest) {
  const bool is_large = outgrows_cache(longest * 3 * std::int64_t{sizeof(float)}, 1);
  std::bitset<kMostNodes> pays;
  for (std::size_t i = 0; i < nodes.size() && target != Target::baseline; ++i) {
    if (!nodes[i].is_accumulated) continue;
    pays[i] = is_large && nodes[i].dtype == DType::f32 && nodes[i].operands.size() == 2;
    for (const std::size_t k : nodes[i].operands) {
      const accumulator::Value& operand = nodes[k];
      const bool is_broadcast = operand.kind == Expression::Node::Kind::load &&
                                (operand.access.is_uniform() || operand.access.repeats());
      if (operand.is_accumulated || is_broadcast) pays.set(i).set(k);
    }
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i].is_accumulated &= pays[i];
}

/// To `prefetch_row`, a stream is rows of so many bytes.
constexpr std::ptrdiff_t kPace = 2048;

/// The machine stores only to slots and to `out`, so the other places may be constant.
std::byte* as_place(const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); }

}  // namespace

Strips::Strips(const Expression& expression, Target target, std::int64_t longest)
    : nodes_(expression.nodes.begin(), expression.nodes.end()),
      readings_(nodes_.size()),
      length_(std::min(longest, kStrip)),
      size_(size_of(expression.dtype())) {
  keep_accumulated_where_it_pays(nodes_, target, longest);
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const accumulator::Value& node = nodes_[i];
    const std::size_t size = size_of(node.dtype);
    if (node.kind == Kind::load)
      readings_[i] = {view_reader(target, size), period_of(node.access, longest),
                      i + 1 < nodes_.size()};
    if (node.kind == Kind::result) result_size_ = size;
    for (const std::size_t operand : node.operands)
      readings_[operand].feeds_machine &= node.is_accumulated;
    slot_bytes_ = std::max<std::size_t>(
        slot_bytes_,
        divide_up((length_ + readings_[i].period) * size, kCacheLineBytes) * kCacheLineBytes);
  }
  compile(target, longest);

  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (nodes_[i].kind != Kind::load || !readings_[i].feeds_machine || readings_[i].period > 0)
      continue;
    const Access::Axis inner = nodes_[i].access.axes.back();
    if (inner.stride == 0 && inner.length >= kStrip / 2) run_ = inner.length;
  }
  const auto needs_no_strip = [&](const accumulator::Pass& pass) {
    const std::size_t i = pass.result;
    return nodes_[i].kind == Kind::result || divides_block(readings_[i].period) ||
           nodes_[i].access.is_identity() || has_runs(i);
  };
  if (is_one_cascade() && std::all_of(passes_.begin(), passes_.end() - 1, needs_no_strip))
    longest_strip_ = std::numeric_limits<std::int64_t>::max();
}

void Strips::compile(Target target, std::int64_t longest) {
  // What needs no shared slot comes first, where it interrupts no pass of the machine.
  std::vector<std::size_t> order, rest;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    accumulator::Value& node = nodes_[i];
    if (readings_[i].period > 0) {
      node.slot = slots_++;
    } else if (node.kind == Kind::result ||
               (node.kind == Kind::load && node.access.is_identity())) {
      node.slot = 0;  // It is read in place.
    }
    // A scalar is found once for all strips.
    if (readings_[i].period != 1 || i + 1 == nodes_.size()) (node.slot ? order : rest).push_back(i);
    node.is_stream =
        node.kind == Kind::result ||
        (node.kind == Kind::load && readings_[i].period == 0 && lies_in_order(node.access));
    node.is_row = node.is_stream && node.kind == Kind::load &&
                  outgrows_cache(longest * size_of(node.dtype), 1);
  }
  std::ranges::copy(accumulator::in_cascades(nodes_, rest), std::back_inserter(order));
  passes_ = accumulator::compile(nodes_, order, slots_, target);
  if (is_one_cascade()) {
    // It leaves memory no idle time, so the processor's own prefetcher serves its other streams.
    std::erase_if(passes_.back().instructions, [](accumulator::Instruction each) {
      return each.operation == accumulator::Operation::prefetch_row;
    });
  }
  for (accumulator::Pass& pass : passes_) {
    for (accumulator::Instruction& each : pass.instructions) {
      const std::int64_t period = readings_[each.place].period;
      if (!divides_block(period)) continue;
      each = {each.operation, each.place,
              period == 1 ? accumulator::Extent::element : accumulator::Extent::block};
    }
  }
}

bool Strips::is_one_cascade() const {
  const auto is_given = [&](const accumulator::Pass& pass) {
    const Kind kind = nodes_[pass.result].kind;
    return pass.interpreter == nullptr && (kind == Kind::load || kind == Kind::result);
  };
  return std::all_of(passes_.begin(), passes_.end() - 1, is_given) &&
         std::ranges::count(passes_.back().instructions, accumulator::Operation::store,
                            &accumulator::Instruction::operation) == 1;
}

std::optional<std::int64_t> Strips::uniform_run() const {
  if (!is_one_cascade()) return std::nullopt;
  const std::vector<accumulator::Instruction>& instructions = passes_.back().instructions;
  const accumulator::Value& input = nodes_[instructions[0].place];
  const auto has_uniform_operand = [&](accumulator::Instruction each) {
    return !is_binary(each.operation) ||
           (nodes_[each.place].kind == Kind::load &&
            (readings_[each.place].period == 1 || has_runs(each.place)));
  };
  if (input.kind != Kind::load || input.access.is_uniform() || !input.access.is_identity() ||
      !std::ranges::all_of(instructions, has_uniform_operand)) {
    return std::nullopt;
  }
  return run_ > 0 ? run_ : input.access.axes[0].length;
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
    const accumulator::Value& node = strips.nodes_[i];
    places_[i] = {slots_ && node.slot ? slot(i) : nullptr, kPace};
    if (!node.reads_value()) continue;
    sources_[i] = frame.address(node.value);
    const auto [reader, period, feeds_machine] = strips.readings_[i];
    if (period == 0) continue;
    const std::int64_t count = period == 1 && feeds_machine ? 1 : strips.length_ + period - 1;
    sources_[i] = as_place(reader(sources_[i], node.access, 0, count, slot(i)));
    places_[i].data = as_place(sources_[i]);
  }
}

std::byte* Strips::Evaluator::slot(std::size_t node) {
  return slots_->data() + *strips_.nodes_[node].slot * strips_.slot_bytes_;
}

void Strips::Evaluator::load(const accumulator::Pass& pass, std::int64_t begin, std::int64_t count,
                             void* target) {
  const Access& access = strips_.nodes_[pass.result].access;
  const auto& [reader, period, feeds_machine] = strips_.readings_[pass.result];
  const std::byte* source = sources_[pass.result];
  accumulator::Place& place = places_[pass.result];
  if (period > 0) {
    place.data =
        as_place(source + (period == 1 ? 0 : divided(begin, period).remainder * pass.size));
    return;
  }
  const Access::Axis inner = access.axes.back();
  const bool is_element = feeds_machine && inner.stride == 0 &&
                          divided(begin, inner.length).remainder + count <= inner.length;
  is_element_[pass.result] = is_element;
  place.data = as_place(is_element ? source + access.position(begin) * pass.size
                                   : reader(source, access, begin, count, target));
}

void Strips::Evaluator::accumulate(const accumulator::Pass& pass, std::int64_t count) {
  if (is_element_.none()) return pass.run(places_.data(), count);
  // A node takes at most a load, its operation and a store.
  std::array<accumulator::Instruction, 3 * kMostNodes> room;
  auto* end = room.data();
  for (const accumulator::Instruction& each : pass.instructions) {
    *end++ = is_element_[each.place] ? accumulator::Instruction(each.operation, each.place,
                                                                accumulator::Extent::element)
                                     : each;
  }
  pass.interpreter({room.data(), end}, places_.data(), count);
}

Strips::Evaluator::Run Strips::Evaluator::run_at(std::int64_t begin) {
  for (const accumulator::Pass& pass : std::span(strips_.passes_).first(strips_.passes_.size() - 1))
    load(pass, begin, 1, nullptr);
  return {strips_.passes_.back().instructions, places_.data()};
}

void Strips::Evaluator::apply_run(std::byte* values, std::int64_t count) {
  const accumulator::Pass& pass = strips_.passes_.back();
  places_[pass.instructions.front().place].data = values;
  places_[pass.instructions.back().place].data = values;
  accumulate(pass, count);
}

const void* Strips::Evaluator::evaluate(std::int64_t begin, std::int64_t count,
                                        const std::byte* results, void* out) {
  if (strips_.is_result()) return results;
  const std::size_t last = strips_.nodes_.size() - 1;
  places_[last].data = out != nullptr ? static_cast<std::byte*>(out) : slot(last);
  for (const accumulator::Pass& pass : strips_.passes_) {
    const std::size_t i = pass.result;
    const accumulator::Value& node = strips_.nodes_[i];
    if (pass.interpreter != nullptr) {
      accumulate(pass, count);
    } else if (pass.loop != nullptr) {
      pass.run(places_.data(), count);
    } else if (node.kind == Kind::load) {
      load(pass, begin, count, i == last ? places_[i].data : slot(i));
    } else if (node.kind == Kind::result) {
      places_[i].data = as_place(results);
    } else if (node.kind == Kind::index) {
      node.access.positions(begin, {reinterpret_cast<std::int64_t*>(places_[i].data),
                                    static_cast<std::size_t>(count)});
    } else {
      dispatch_width(pass.size, [&]<class Word>(Word) {
        read_indexed(reinterpret_cast<const Word*>(sources_[i]), node.access,
                     reinterpret_cast<const std::int64_t*>(places_[node.operands[0]].data),
                     node.along.stride, begin, count, reinterpret_cast<Word*>(places_[i].data));
      });
    }
  }
  return places_[last].data;
}

const void* Strips::Evaluator::read(std::int64_t begin, std::int64_t count, void* room) {
  if (room == nullptr ||
      (strips_.nodes_.back().kind == Kind::load && strips_.readings_.back().period == 0))
    return evaluate(begin, count, nullptr, room);
  write(begin, count, room);
  return room;
}

Lookahead Strips::Evaluator::lookahead(std::int64_t begin, std::int64_t count) const {
  const accumulator::Value& node = strips_.nodes_.back();
  if (node.kind != Kind::load || strips_.readings_.back().period > 0 ||
      node.access.axes.back().stride != 1)
    return {};
  const auto address = [&](std::int64_t index) {
    return reinterpret_cast<std::uintptr_t>(sources_[0]) +
           node.access.position(index) * strips_.size();
  };
  const std::int64_t run = node.access.axes.back().length;
  const std::int64_t first = std::min(count, run - divided(begin, run).remainder);
  const std::uintptr_t start = address(begin);
  return {start, start + first * strips_.size(), first < count ? address(begin + first) : 0};
}

void Strips::Evaluator::write(std::int64_t begin, std::int64_t count, void* out,
                              const void* results) {
  const std::int64_t run = strips_.run_;
  for (std::int64_t done = 0, part = 0; done < count; done += part) {
    part = std::min(strips_.longest_strip_, count - done);
    if (run > 0) part = std::min(part, run - divided(begin + done, run).remainder);
    std::byte* target = static_cast<std::byte*>(out) + done * strips_.size();
    const void* values =
        evaluate(begin + done, part,
                 static_cast<const std::byte*>(results) + done * strips_.result_size_, target);
    if (values != target) std::memcpy(target, values, part * strips_.size());
  }
}

}  // namespace topos::detail::cpu
