// The arithmetic of the accumulator machine, with the bits of kernels/math/. Highway compiles this
// header once for each target.

#if defined(TOPOS_BACKENDS_CPU_ACCUMULATOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TOPOS_BACKENDS_CPU_ACCUMULATOR_INL
#undef TOPOS_BACKENDS_CPU_ACCUMULATOR_INL
#else
#define TOPOS_BACKENDS_CPU_ACCUMULATOR_INL
#endif

#include "backends/cpu/accumulator.hpp"
#include "backends/cpu/sums-inl.hpp"

#undef TOPOS_X86_VECTORS
#define TOPOS_X86_VECTORS (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {

using accumulator::Operation;

// The x86 instructions give their second operand for a NaN or a pair of zeros, so the two orders
// differ in exactly the cases that need care. The other formulas serve a build that has only the
// baseline, as ThreadSanitizer's does: `pick_for_target` then gives its code for every target.

template <class V>
HWY_INLINE V minimum(V x, V y) {
  if constexpr (TOPOS_X86_VECTORS) return hn::Or(hn::Min(x, y), hn::Min(y, x));
  return hn::Or(hn::IfThenElse(hn::Lt(x, y), x, y), hn::IfThenElse(hn::Lt(y, x), y, x));
}

template <class D, class V>
HWY_INLINE V maximum(D tag, V x, V y) {
  if constexpr (!TOPOS_X86_VECTORS) return hn::Neg(minimum(hn::Neg(x), hn::Neg(y)));
  const V nan = hn::Set(tag, math::kNan<hn::TFromD<D>>);
#if HWY_TARGET == HWY_AVX3
  // This one instruction puts -0 below +0, but would pass over a NaN.
  constexpr int kLargerWithItsSign = 0b0101;
  if constexpr (std::is_same_v<D, Tag<float>>) {
    const __mmask16 ordered = _mm512_cmp_ps_mask(x.raw, y.raw, _CMP_ORD_Q);
    return V{_mm512_mask_range_ps(nan.raw, ordered, x.raw, y.raw, kLargerWithItsSign)};
  } else if constexpr (std::is_same_v<D, Tag<double>>) {
    const __mmask8 ordered = _mm512_cmp_pd_mask(x.raw, y.raw, _CMP_ORD_Q);
    return V{_mm512_mask_range_pd(nan.raw, ordered, x.raw, y.raw, kLargerWithItsSign)};
  }
#endif
  const V one = hn::Max(x, y);
  const V other = hn::Max(y, x);
  return hn::IfThenElse(hn::Eq(one, other), hn::And(one, other), nan);
}

/// x * y or x / y with strong zeros. A NaN is rare, so the usual cost is one comparison and a
/// branch that is never taken.
template <bool kDivides, class D, class V>
HWY_INLINE V strong(D tag, V x, V y) {
  const V plain = kDivides ? hn::Div(x, y) : hn::Mul(x, y);
  const auto undefined = hn::IsNaN(plain);
  if (HWY_LIKELY(hn::AllFalse(tag, undefined))) return plain;
  const auto has_zero =
      hn::Or(hn::Eq(x, hn::Zero(tag)), kDivides ? hn::IsInf(y) : hn::Eq(y, hn::Zero(tag)));
  return hn::IfThenZeroElse(hn::And(undefined, has_zero), plain);
}

template <Operation kOperation, class D, class V>
HWY_INLINE V combined([[maybe_unused]] D tag, [[maybe_unused]] V x, V y) {
  using enum Operation;
  if constexpr (kOperation == add) return hn::Add(x, y);
  if constexpr (kOperation == subtract) return hn::Sub(x, y);
  if constexpr (kOperation == subtract_from) return hn::Sub(y, x);
  if constexpr (kOperation == multiply) return hn::Mul(x, y);
  if constexpr (kOperation == divide) return hn::Div(x, y);
  if constexpr (kOperation == divide_into) return hn::Div(y, x);
  if constexpr (kOperation == strong_multiply) return strong<false>(tag, x, y);
  if constexpr (kOperation == strong_divide) return strong<true>(tag, x, y);
  if constexpr (kOperation == strong_divide_into) return strong<true>(tag, y, x);
  if constexpr (kOperation == maximum) return HWY_NAMESPACE::maximum(tag, x, y);
  if constexpr (kOperation == minimum) return HWY_NAMESPACE::minimum(x, y);
  if constexpr (kOperation == negate) return hn::Neg(x);
  if constexpr (kOperation == square) return hn::Mul(x, x);
  if constexpr (kOperation == at_least) return hn::IfThenElse(hn::Le(x, y), y, x);
  if constexpr (kOperation == at_most) return hn::IfThenElse(hn::Ge(x, y), y, x);
  return y;
}

/// Applies an operation whose operand is one element.
template <Operation kOperation, class D, int kVectors>
HWY_INLINE void operate(Sums<D, kVectors>& x, hn::TFromD<D> y) {
  const hn::Vec<D> same = hn::Set(D{}, y);
  TOPOS_UNROLL
  for (hn::Vec<D>& vector : x.vectors) vector = combined<kOperation>(D{}, vector, same);
}

/// Applies an operation whose operand is as many vectors at `y`.
template <Operation kOperation, class D, int kVectors>
HWY_INLINE void operate(Sums<D, kVectors>& x, const hn::TFromD<D>* y) {
  const D tag;
  if constexpr (kOperation != Operation::strong_multiply || kVectors == 1) {
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v)
      x.vectors[v] = combined<kOperation>(tag, x.vectors[v], hn::LoadU(tag, y + v * kLanes<D>));
  } else {
    // The sum of a group of products is NaN if one of them is, so the group needs one comparison.
    constexpr int kGroup = std::min(kVectors, kRegisters / 8);
    TOPOS_UNROLL
    for (int first = 0; first < kVectors; first += kGroup, y += kGroup * kLanes<D>) {
      hn::Vec<D>* const group = x.vectors + first;
      hn::Vec<D> products[kGroup], sums[kGroup];
      TOPOS_UNROLL
      for (int v = 0; v < kGroup; ++v)
        sums[v] = products[v] = hn::Mul(group[v], hn::LoadU(tag, y + v * kLanes<D>));
      TOPOS_UNROLL
      for (int v = kGroup - 1; v > 0; --v) sums[(v - 1) / 2] = hn::Add(sums[(v - 1) / 2], sums[v]);
      if (HWY_UNLIKELY(!hn::AllFalse(tag, hn::IsNaN(sums[0])))) {
        TOPOS_UNROLL
        for (int v = 0; v < kGroup; ++v)
          products[v] = strong<false>(tag, group[v], hn::LoadU(tag, y + v * kLanes<D>));
      }
      TOPOS_UNROLL
      for (int v = 0; v < kGroup; ++v) group[v] = products[v];
    }
  }
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
