#pragma once

// The accumulator machine, which keeps cheap f32 or f64 arithmetic in registers. Its one value, the
// accumulator, is a group of vectors, and each instruction combines it with one operand in memory:
//
//   relu(x * scale + shift)   is   load x; multiply scale; add shift; maximum 0; store
//
// This is its instruction set. accumulator_code.hpp compiles an expression for it,
// accumulator-inl.hpp applies one operation to registers, and simd_accumulator.cpp interprets.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/simd.hpp"

namespace topos::detail::cpu::accumulator {

/// The most elements that the accumulator holds.
inline constexpr std::int64_t kBlock = 256;

/// What becomes of the accumulator x, given the operand y. The order is the interpreter's.
enum class Operation : std::uint8_t {
  load,
  add,
  subtract,
  /// y - x
  subtract_from,
  multiply,
  divide,
  /// y / x
  divide_into,
  strong_multiply,
  strong_divide,
  strong_divide_into,
  maximum,
  minimum,
  /// -x
  negate,
  /// x * x
  square,
  /// y = x, whatever the extent of y.
  store,
  /// A load that also fetches what follows y into L1, so that memory is busy while other work runs.
  load_stream,
  /// Fetches into L2 what y will be two rows on.
  prefetch_row,
  /// x <= y ? y : x. This and the next only come from `shortcut`.
  at_least,
  /// x >= y ? y : x
  at_most,
};

constexpr bool is_binary(Operation operation) {
  return Operation::add <= operation && operation <= Operation::minimum;
}

/// A cheaper operation that gives the same bits for most operands, or else the same one.
constexpr Operation shortcut(Operation operation) {
  if (operation == Operation::strong_multiply) return Operation::multiply;
  if (operation == Operation::maximum) return Operation::at_least;
  return operation == Operation::minimum ? Operation::at_most : operation;
}

/// Whether `y` is such an operand. Beside a normal number, a product is NaN only if the other
/// factor is. One comparison cannot order the two zeros, so a bound may only be the zero that wins.
template <class T>
bool allows_shortcut(Operation operation, T y) {
  if (operation == Operation::strong_multiply) return std::isnormal(y);
  return y == 0 ? std::signbit(y) == (operation == Operation::minimum) : !std::isnan(y);
}

/// How much of an operand is read, as a mask on the index. Less than the whole is read repeatedly.
enum class Extent : std::int16_t { element = 0, block = kBlock - 1, whole = -1 };

struct Instruction {
  Instruction() = default;
  Instruction(Operation what, std::uint32_t operand, Extent part = Extent::whole)
      : operation(what),
        opcode(2 * static_cast<int>(what) + (part == Extent::element ? 1 : 0)),
        extent(part),
        place(operand) {}

  Operation operation;
  /// Each operation has two: for an array, and for one element.
  std::uint8_t opcode;
  Extent extent;
  /// The operand, as an index into the places.
  std::uint32_t place;
};

/// Where a value lies.
struct Place {
  std::byte* data;
  /// For `prefetch_row`: the bytes to the next row.
  std::ptrdiff_t pace;
};

/// Runs the instructions, of which the last is a store, over `count` elements. Places that are read
/// whole may also be stored to.
using Interpreter = void (*)(std::span<const Instruction> instructions, const Place* places,
                             std::int64_t count);

/// For f32 or f64.
Interpreter interpreter(Target target, DType dtype);

}  // namespace topos::detail::cpu::accumulator
