// The interpreter of the accumulator machine. The accumulator fills half of the vector registers,
// so an instruction is one load and one operation a vector, and choosing it is paid once for up to
// 16 vectors. Loads from L1 bound it. Each element meets the reference's operations, unfused.

#include "backends/cpu/accumulator.hpp"
#include "backends/cpu/cache.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_accumulator.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/accumulator-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

using accumulator::Instruction;
using accumulator::Place;

/// How far the two kinds of prefetch look: one strip, and so many rows.
constexpr std::ptrdiff_t kElementsAhead = 1024, kRowsAhead = 2;

/// One jump chooses both the operation and whether its operand is more than one element.
constexpr int opcode(Operation operation, bool is_array) {
  return 2 * static_cast<int>(operation) + (is_array ? 1 : 0);
}

template <Operation kOperation, class Accumulator, class T>
HWY_INLINE void operate_with_shortcut(Accumulator& x, T y) {
  if constexpr (shortcut(kOperation) != kOperation) {
    if (HWY_LIKELY(allows_shortcut(kOperation, y))) return operate<shortcut(kOperation)>(x, y);
  }
  operate<kOperation>(x, y);
}

/// The address may be past the end of a value, so it is made as a number.
template <std::size_t kBytes, int kLocality>
HWY_INLINE void fetch(const void* from, std::ptrdiff_t ahead) {
  const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(from) + ahead;
  TOPOS_UNROLL
  for (std::size_t byte = 0; byte < kBytes; byte += kCacheLineBytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(first + byte), 0, kLocality);
  }
}

/// Takes as many whole blocks of `kSize` elements as there are from `i` on, and the rest in blocks
/// of half the size, and so on.
template <class T, int kSize>
void run_blocks(std::span<const Instruction> instructions, const Place* places, std::int64_t i,
                std::int64_t count) {
  static_assert(accumulator::kBlock % kSize == 0);
  using D = std::conditional_t<(kSize < kLanes<Tag<T>>), hn::CappedTag<T, kSize>, Tag<T>>;
  Sums<D, kSize / kLanes<D>> x;
  for (; i + kSize <= count; i += kSize) {
    for (const Instruction instruction : instructions) {
      const Place& place = places[instruction.place];
      const auto mask = static_cast<std::int64_t>(place.extent);
      T* const data = reinterpret_cast<T*>(place.data);
#define TOPOS_ARITHMETIC(name)                        \
  case opcode(Operation::name, false):                \
    operate_with_shortcut<Operation::name>(x, *data); \
    break;                                            \
  case opcode(Operation::name, true):                 \
    operate<Operation::name>(x, data + (i & mask));   \
    break
      switch (opcode(instruction.operation, (mask & 1) != 0)) {
        TOPOS_ARITHMETIC(load);
        TOPOS_ARITHMETIC(add);
        TOPOS_ARITHMETIC(subtract);
        TOPOS_ARITHMETIC(subtract_from);
        TOPOS_ARITHMETIC(multiply);
        TOPOS_ARITHMETIC(divide);
        TOPOS_ARITHMETIC(divide_into);
        TOPOS_ARITHMETIC(strong_multiply);
        TOPOS_ARITHMETIC(strong_divide);
        TOPOS_ARITHMETIC(strong_divide_into);
        TOPOS_ARITHMETIC(maximum);
        TOPOS_ARITHMETIC(minimum);
        case opcode(Operation::negate, false):
        case opcode(Operation::negate, true):
          operate<Operation::negate>(x, T{});
          break;
        case opcode(Operation::store, false):
        case opcode(Operation::store, true):
          x.store(data + i);
          break;
        case opcode(Operation::prefetch, false):
        case opcode(Operation::prefetch, true):
          fetch<kSize * sizeof(T), 3>(data + i, kElementsAhead * sizeof(T));
          break;
        case opcode(Operation::prefetch_row, false):
        case opcode(Operation::prefetch_row, true):
          fetch<kSize * sizeof(T), 2>(data + i, kRowsAhead * place.pace);
          break;
        default:
          __builtin_unreachable();
      }
#undef TOPOS_ARITHMETIC
    }
  }
  if constexpr (kSize > 1) {
    if (i < count) run_blocks<T, kSize / 2>(instructions, places, i, count);
  }
}

template <class T>
void interpret(std::span<const Instruction> instructions, const Place* places, std::int64_t count) {
  constexpr int kSize = std::min<int>(kRegisters / 2 * kLanes<Tag<T>>, accumulator::kBlock);
  run_blocks<T, kSize>(instructions, places, 0, count);
}

}  // namespace

accumulator::Interpreter get_interpreter(DType dtype) {
  return dtype == DType::f32 ? interpret<float> : interpret<double>;
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace topos::detail::cpu {

accumulator::Interpreter accumulator::interpreter(Target target, DType dtype) {
  return TOPOS_FOR_TARGET(target, get_interpreter)(dtype);
}

}  // namespace topos::detail::cpu
#endif
