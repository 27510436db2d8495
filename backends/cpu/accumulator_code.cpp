#include "backends/cpu/accumulator_code.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace topos::detail::cpu::accumulator {
namespace {

using Kind = Expression::Node::Kind;

/// The operation with the first operand in the accumulator, and with the second.
std::optional<std::array<Operation, 2>> operations_of(const Primitive& primitive) {
  using enum Operation;
  if (primitive.name == "add") return std::array{add, add};
  if (primitive.name == "subtract") return std::array{subtract, subtract_from};
  if (primitive.name == "multiply") return std::array{multiply, multiply};
  if (primitive.name == "divide") return std::array{divide, divide_into};
  if (primitive.name == "strong_multiply") return std::array{strong_multiply, strong_multiply};
  if (primitive.name == "strong_divide") return std::array{strong_divide, strong_divide_into};
  if (primitive.name == "maximum") return std::array{maximum, maximum};
  if (primitive.name == "minimum") return std::array{minimum, minimum};
  if (primitive.name == "negate") return std::array{negate, negate};
  return std::nullopt;
}

bool is_square(const Value& value) {
  return value.primitive != nullptr && value.primitive->name == "multiply" &&
         value.operands[0] == value.operands[1];
}

/// Spaces prefetches evenly. Several in a row would wait for each other's cache misses.
void space_prefetches(std::vector<Instruction>& all) {
  const auto tail = std::ranges::stable_partition(
      all, [](Instruction each) { return each.operation != Operation::prefetch_row; });
  const std::ptrdiff_t gap = std::ssize(all) / std::max<std::ptrdiff_t>(std::ssize(tail), 1);
  for (std::ptrdiff_t i = 0; i < std::ssize(tail); ++i)
    std::rotate(all.begin() + i * gap, tail.begin() + i, tail.begin() + i + 1);
}

/// Appends the instructions for one value. `held` lists the values that the accumulator equals.
void extend(std::vector<Instruction>& instructions, std::span<Value> values, std::size_t number,
            std::vector<std::size_t>& held) {
  const auto emit = [&](Operation operation, std::size_t operand) {
    const auto place = static_cast<std::uint32_t>(operand);
    if (std::exchange(values[operand].is_row, false) && operation != Operation::load_stream)
      instructions.emplace_back(Operation::prefetch_row, place);
    instructions.emplace_back(operation, place);
  };
  // The accumulator takes the operand that is in no slot, else one that it holds already, else a
  // stream. A scalar makes the cheapest operand.
  const auto claim = [&](std::size_t operand) {
    const Value& value = values[operand];
    return std::array{!value.slot, std::ranges::count(held, operand) > 0, value.is_stream,
                      value.kind != Kind::load || !value.access.is_uniform()};
  };
  const Value& value = values[number];
  const std::size_t side = claim(value.operands.back()) > claim(value.operands.front()) ? 1 : 0;
  if (const std::size_t taken = value.operands[side]; std::ranges::count(held, taken) == 0) {
    emit(std::exchange(values[taken].is_stream, false) ? Operation::load_stream : Operation::load,
         taken);
    held = {taken};
  }
  if (value.primitive != nullptr) {
    Operation operation =
        is_square(value) ? Operation::square : (*operations_of(*value.primitive))[side];
    if (operation == Operation::add && instructions.back().operation == Operation::negate) {
      // -x + y, of which derivatives are full, has the bits of y - x.
      instructions.pop_back();
      operation = Operation::subtract_from;
    }
    emit(operation, side == 0 ? value.operands.back() : value.operands.front());
    held.clear();
  }
  held.push_back(number);
  if (value.slot) emit(Operation::store, number);
}

Pass own_pass(std::span<const Value> values, std::size_t number, Target target) {
  const Value& value = values[number];
  Pass pass{.result = static_cast<std::uint32_t>(number),
            .operands = {value.operands.begin(), value.operands.end()},
            .size = size_of(value.dtype)};
  if (value.primitive != nullptr) {
    pass.loop = loop_finder(target)(value.primitive->name, values[value.operands.back()].dtype,
                                    value.dtype);
  }
  return pass;
}

}  // namespace

Value::Value(Expression::Node node)
    : Node(std::move(node)),
      is_accumulated(kind == Kind::apply && (dtype == DType::f32 || dtype == DType::f64) &&
                     (primitive == nullptr || operations_of(*primitive))) {}

std::vector<std::size_t> in_cascades(std::span<const Value> values,
                                     std::span<const std::size_t> order) {
  // The other operands of a cascade are all computed before it, and must fit L1 together.
  constexpr std::size_t kLongest = 11;
  std::vector<int> readers(values.size());
  for (const Value& value : values) {
    for (const std::size_t operand : value.operands) ++readers[operand];
  }
  // Each cascade is listed under its last value.
  std::vector<std::vector<std::size_t>> cascades(values.size());
  const auto may_grow = [&](std::size_t last) {
    return readers[last] == 1 && values[last].is_accumulated && !cascades[last].empty() &&
           cascades[last].size() < kLongest;
  };
  for (const std::size_t number : order) {
    const Value& value = values[number];
    const auto before = std::ranges::find_if(value.operands, may_grow);
    if (value.is_accumulated && before != value.operands.end())
      cascades[number].swap(cascades[*before]);
    cascades[number].push_back(number);
  }
  std::vector<std::size_t> moved;
  for (const std::size_t last : order)
    moved.insert(moved.end(), cascades[last].begin(), cascades[last].end());
  return moved;
}

std::vector<Pass> compile(std::span<Value> values, std::span<const std::size_t> order,
                          std::uint32_t& slots, Target target) {
  std::vector<std::size_t> last_reader(values.size());
  for (std::size_t at = 0; at < order.size(); ++at) {
    for (const std::size_t operand : values[order[at]].operands) last_reader[operand] = at;
  }
  std::vector<Pass> passes;
  std::vector<bool> has_shared_slot(values.size());
  std::vector<std::uint32_t> free_slots;
  std::vector<std::size_t> held;
  for (std::size_t at = 0; at < order.size(); ++at) {
    const std::size_t number = order[at];
    Value& value = values[number];
    const Value* next = last_reader[number] == at + 1 ? &values[order[at + 1]] : nullptr;
    const bool only_feeds_next =
        value.is_accumulated && next != nullptr && next->is_accumulated &&
        (std::ranges::count(next->operands, number) == 1 || is_square(*next));
    if (!value.slot && !only_feeds_next) {
      if (free_slots.empty()) free_slots.push_back(slots++);
      value.slot = free_slots.back();
      free_slots.pop_back();
      has_shared_slot[number] = true;
    }
    if (value.is_accumulated) {
      const Interpreter wanted = interpreter(target, value.dtype);
      if (passes.empty() || passes.back().interpreter != wanted) {
        passes.push_back({.interpreter = wanted});
        held.clear();
      }
      extend(passes.back().instructions, values, number, held);
    } else {
      passes.push_back(own_pass(values, number, target));
    }
    for (const std::size_t operand : value.operands) {
      if (last_reader[operand] != at || !has_shared_slot[operand]) continue;
      free_slots.push_back(*values[operand].slot);
      has_shared_slot[operand] = false;
    }
  }
  for (Pass& pass : passes) space_prefetches(pass.instructions);
  return passes;
}

}  // namespace topos::detail::cpu::accumulator
