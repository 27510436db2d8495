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

// clang-format off
/// The operations that read their operand, in the order of Operation.
#define TOPOS_WITH_OPERAND(X)                                                           \
  X(load) X(add) X(subtract) X(subtract_from) X(multiply) X(divide) X(divide_into)      \
  X(strong_multiply) X(strong_divide) X(strong_divide_into) X(maximum) X(minimum)
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

using accumulator::Instruction;
using accumulator::Place;

/// How far `load_stream` and `prefetch_row` look: one strip of f32, and so many rows.
constexpr std::ptrdiff_t kBytesAhead = 4096, kRowsAhead = 2;

/// The optimiser cannot see through this, so a block's loads share one base register. They are
/// slower with an index register too.
template <class T>
HWY_INLINE T* at(const Place& place, std::int64_t i) {
  T* address = reinterpret_cast<T*>(place.data) + i;
  asm volatile("" : "+r"(address));
  return address;
}

/// Each branch reads the element for itself, or else their arithmetic is hoisted and spilled.
template <Operation kOperation, class D, int kVectors, class T = hn::TFromD<D>>
HWY_INLINE void operate_on_element(Sums<D, kVectors>& x, const Place& place) {
  if constexpr (shortcut(kOperation) != kOperation) {
    const T y = *at<T>(place, 0);
    if (HWY_LIKELY(allows_shortcut(kOperation, y))) return operate<shortcut(kOperation)>(x, y);
  }
  operate<kOperation>(x, *at<T>(place, 0));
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

/// Takes as many whole blocks of `kSize` elements as there are from `i` on, which is at least one,
/// and gives their end. Each instruction jumps straight to the next: a loop around a switch takes
/// three jumps, which cost as much as the arithmetic of 8 vectors.
template <class T, int kSize>
std::int64_t run_blocks(std::span<const Instruction> instructions, const Place* places,
                        std::int64_t i, std::int64_t count) {
  static_assert(accumulator::kBlock % kSize == 0);
  using D = std::conditional_t<(kSize < kLanes<Tag<T>>), hn::CappedTag<T, kSize>, Tag<T>>;
  // NOLINTBEGIN(bugprone-macro-parentheses): a label and a goto cannot be put in brackets.
  // clang-format off
#define TOPOS_LABELS(name) &&name, &&name##_element,
  static const void* const kLabels[]{  // In the order of the opcodes.
      TOPOS_WITH_OPERAND(TOPOS_LABELS) &&negate, &&negate, &&square, &&square, &&store, &&store,
      &&load_stream, &&load_element, &&prefetch_row, &&prefetch_row};
  static_assert(std::size(kLabels) == 2 * static_cast<std::size_t>(Operation::at_least));

  Sums<D, kSize / kLanes<D>> x;
  const Instruction* now = instructions.data();
#define TOPOS_JUMP(instruction) goto* kLabels[(instruction)->opcode]
#define TOPOS_HANDLERS(name)                                                                 \
name:                                                                                        \
  operate<Operation::name>(x, at<T>(places[now->place], i & static_cast<int>(now->extent))); \
  TOPOS_JUMP(++now);                                                                         \
name##_element:                                                                              \
  operate_on_element<Operation::name>(x, places[now->place]);                                \
  TOPOS_JUMP(++now);
  // clang-format on
  // NOLINTEND(bugprone-macro-parentheses)
  TOPOS_JUMP(now);
load_stream:  // It runs on into `load`.
  fetch<kSize * sizeof(T), 3>(at<T>(places[now->place], i), kBytesAhead);
  TOPOS_WITH_OPERAND(TOPOS_HANDLERS)
negate:
  operate<Operation::negate>(x, T{});
  TOPOS_JUMP(++now);
square:
  operate<Operation::square>(x, T{});
  TOPOS_JUMP(++now);
prefetch_row:
  fetch<kSize * sizeof(T), 2>(at<T>(places[now->place], i), kRowsAhead * places[now->place].pace);
  TOPOS_JUMP(++now);
store:
  x.store(at<T>(places[now->place], i));
  if (++now != std::to_address(instructions.end())) TOPOS_JUMP(now);
  i += kSize;
  if (i + kSize <= count) TOPOS_JUMP(now = instructions.data());
  return i;
#undef TOPOS_HANDLERS
#undef TOPOS_JUMP
#undef TOPOS_LABELS
}

/// What does not fill a block goes in blocks of half the size, and so on. Below one vector the
/// sizes fall faster, since each one costs build time.
template <class T, int kSize>
HWY_INLINE void run_from(std::span<const Instruction> instructions, const Place* places,
                         std::int64_t i, std::int64_t count) {
  if (i + kSize <= count) i = run_blocks<T, kSize>(instructions, places, i, count);
  if constexpr (kSize > 1) {
    constexpr int kNext = kLanes<Tag<T>> == 1      ? 1
                          : kSize > kLanes<Tag<T>> ? kSize / 2
                                                   : (kSize + 3) / 4;
    if (i < count) run_from<T, kNext>(instructions, places, i, count);
  }
}

template <class T>
void interpret(std::span<const Instruction> instructions, const Place* places, std::int64_t count) {
  run_from<T, kRegisters / 2 * kLanes<Tag<T>>>(instructions, places, 0, count);
}

}  // namespace
}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
auto topos::detail::cpu::accumulator::interpreter(Target target, DType dtype) -> Interpreter {
  return dtype == DType::f32 ? TOPOS_FOR_TARGET(target, interpret<float>)
                             : TOPOS_FOR_TARGET(target, interpret<double>);
}
#endif
