// The runs of lane loops.

#include <cmath>

#include "backends/cpu/cache.hpp"
#include "backends/cpu/lane_run.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_lanes.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/strong_zeros-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr std::ptrdiff_t kStepsAhead = 2;

/// Takes as many whole blocks of `kVectors` vectors as there are from lane `i` on, and the rest in
/// smaller blocks.
template <class T, int kVectors>
void run_lanes(std::span<const LaneInstruction> instructions, const LanePlace* places,
               std::int64_t i, std::int64_t lanes) {
  using D = hn::CappedTag<T, kLaneGroup>;
  constexpr std::int64_t kBlock = kVectors * kLanes<D>;
  const D tag;
  for (; i + kBlock <= lanes; i += kBlock) {
    Sums<D, kVectors> running;
    for (const LaneInstruction instruction : instructions) {
      const LanePlace& place = places[instruction.place];
      T* operand = reinterpret_cast<T*>(place.data) + i;
#define TOPOS_EACH_VECTOR(y_value, value) \
  TOPOS_UNROLL                            \
  for (int v = 0; v < kVectors; ++v) {    \
    auto& x = running.vectors[v];         \
    const auto y = (y_value);             \
    x = (value);                          \
  }                                       \
  break
#define TOPOS_INSTRUCTION(kind, value)                                   \
  case LaneInstruction::Kind::kind:                                      \
    TOPOS_EACH_VECTOR(hn::LoadU(tag, operand + v * kLanes<D>), (value)); \
  case LaneInstruction::Kind::uniform_##kind:                            \
    TOPOS_EACH_VECTOR(hn::Set(tag, operand[-i]), (value))
      switch (instruction.kind) {
        TOPOS_INSTRUCTION(load, y);
        TOPOS_INSTRUCTION(add, hn::Add(x, y));
        TOPOS_INSTRUCTION(subtract, hn::Sub(x, y));
        TOPOS_INSTRUCTION(subtract_from, hn::Sub(y, x));
        TOPOS_INSTRUCTION(divide, hn::Div(x, y));
        TOPOS_INSTRUCTION(divide_into, hn::Div(y, x));
        TOPOS_INSTRUCTION(strong_divide, strong_divide(tag, x, y));
        TOPOS_INSTRUCTION(strong_divide_into, strong_divide(tag, y, x));
        case LaneInstruction::Kind::strong_multiply:
          strong_multiply(running, operand);
          break;
        case LaneInstruction::Kind::uniform_strong_multiply:
          // Beside a normal number, a product is NaN only if the other factor is.
          if (HWY_UNLIKELY(!std::isnormal(operand[-i]))) {
            TOPOS_EACH_VECTOR(hn::Set(tag, operand[-i]), strong_multiply(tag, x, y));
          }
          [[fallthrough]];
        case LaneInstruction::Kind::uniform_multiply:
          TOPOS_EACH_VECTOR(hn::Set(tag, operand[-i]), hn::Mul(x, y));
        case LaneInstruction::Kind::multiply:
          TOPOS_EACH_VECTOR(hn::LoadU(tag, operand + v * kLanes<D>), hn::Mul(x, y));
        case LaneInstruction::Kind::negate:
          TOPOS_EACH_VECTOR(hn::SignBit(tag), hn::Xor(x, y));
        case LaneInstruction::Kind::store:
          running.store(operand);
          break;
        case LaneInstruction::Kind::prefetch: {
          // The address may be past the last row, so it is made as a number.
          const std::uintptr_t row =
              reinterpret_cast<std::uintptr_t>(operand) + kStepsAhead * place.pace;
          TOPOS_UNROLL
          for (std::size_t byte = 0; byte < kBlock * sizeof(T); byte += kCacheLineBytes) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            __builtin_prefetch(reinterpret_cast<const void*>(row + byte), 0, 2);
          }
          break;
        }
      }
#undef TOPOS_INSTRUCTION
#undef TOPOS_EACH_VECTOR
    }
  }
  if constexpr (kVectors > 1) {
    if (i < lanes) run_lanes<T, kVectors / 2>(instructions, places, i, lanes);
  }
}

template <class T>
void run_all_lanes(std::span<const LaneInstruction> instructions, const LanePlace* places,
                   std::int64_t lanes) {
  run_lanes<T, kRegisters / 2>(instructions, places, 0, lanes);
}

}  // namespace

LaneRun get_lane_run(DType dtype) {
  return dtype == DType::f32 ? run_all_lanes<float> : run_all_lanes<double>;
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::LaneRun topos::detail::cpu::lane_run(Target target, DType dtype) {
  return TOPOS_FOR_TARGET(target, get_lane_run)(dtype);
}
#endif
