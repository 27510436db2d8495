// math::strong_multiply and math::strong_divide on vectors. Highway compiles this header once for
// each target.

#if defined(TOPOS_BACKENDS_CPU_STRONG_ZEROS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TOPOS_BACKENDS_CPU_STRONG_ZEROS_INL
#undef TOPOS_BACKENDS_CPU_STRONG_ZEROS_INL
#else
#define TOPOS_BACKENDS_CPU_STRONG_ZEROS_INL
#endif

#include "backends/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {

// A NaN is rare, so the usual cost is one comparison and a branch that is never taken.

template <class D, class V>
HWY_INLINE V strong_multiply(D tag, V x, V y) {
  const V product = hn::Mul(x, y);
  const auto undefined = hn::IsNaN(product);
  if (HWY_LIKELY(hn::AllFalse(tag, undefined))) return product;
  const auto has_zero = hn::Or(hn::Eq(x, hn::Zero(tag)), hn::Eq(y, hn::Zero(tag)));
  return hn::IfThenZeroElse(hn::And(undefined, has_zero), product);
}

/// Multiplies `x` by as many vectors at `y`. The sum of a group of products is NaN if one of them
/// is, so the group needs one comparison.
template <class D, int kVectors>
HWY_INLINE void strong_multiply(Sums<D, kVectors>& x, const hn::TFromD<D>* y) {
  constexpr int kGroup = std::min(kVectors, kRegisters / 8);
  const D tag;
  TOPOS_UNROLL
  for (int first = 0; first < kVectors; first += kGroup) {
    hn::Vec<D>* const group = x.vectors + first;
    const auto factor = [&](int v) HWY_ATTR { return hn::LoadU(tag, y + (first + v) * kLanes<D>); };
    hn::Vec<D> products[kGroup], sums[kGroup];
    TOPOS_UNROLL
    for (int v = 0; v < kGroup; ++v) sums[v] = products[v] = hn::Mul(group[v], factor(v));
    TOPOS_UNROLL
    for (int v = kGroup - 1; v > 0; --v) sums[(v - 1) / 2] = hn::Add(sums[(v - 1) / 2], sums[v]);
    if (HWY_UNLIKELY(!hn::AllFalse(tag, hn::IsNaN(sums[0])))) {
      TOPOS_UNROLL
      for (int v = 0; v < kGroup; ++v) products[v] = strong_multiply(tag, group[v], factor(v));
    }
    TOPOS_UNROLL
    for (int v = 0; v < kGroup; ++v) group[v] = products[v];
  }
}

template <class D, class V>
HWY_INLINE V strong_divide(D tag, V x, V y) {
  const V quotient = hn::Div(x, y);
  const auto undefined = hn::IsNaN(quotient);
  if (HWY_LIKELY(hn::AllFalse(tag, undefined))) return quotient;
  const auto has_zero = hn::Or(hn::Eq(x, hn::Zero(tag)), hn::IsInf(y));
  return hn::IfThenZeroElse(hn::And(undefined, has_zero), quotient);
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
