// The dot products of a sampled product. Highway compiles this header once for each target.

#if defined(TOPOS_BACKENDS_CPU_SAMPLED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TOPOS_BACKENDS_CPU_SAMPLED_INL
#undef TOPOS_BACKENDS_CPU_SAMPLED_INL
#else
#define TOPOS_BACKENDS_CPU_SAMPLED_INL
#endif

#include "backends/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {

/// Adds the upper half of a vector to the lower, until one lane is left.
template <class D>
HWY_INLINE hn::TFromD<D> sum_of_lanes(D /*tag*/, hn::Vec<D> lanes) {
  if constexpr (kLanes<D> == 1) {
    return hn::GetLane(lanes);
#if HWY_TARGET != HWY_SCALAR
  } else {
    const hn::Half<D> half;
    return sum_of_lanes(half, hn::Add(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
#endif
  }
}

/// `kEntries` dot products of `depth` terms, which run together to hide their latency. A lane is
/// one of the reference's chains. Entry e multiplies the rows `left(e)` and `right(e)`, and is
/// stored at `out(e)`. `look_ahead` is given the start of each whole round of terms.
template <class T, int kEntries, class Left, class Right, class Out, class LookAhead>
HWY_INLINE void sampled_dots(std::int64_t depth, Left left, Right right, Out out,
                             LookAhead look_ahead) {
  constexpr Tag<T> kTag;
  constexpr int kWidth = kLanes<Tag<T>>;
  constexpr int kVectors = kSampledChains / kWidth;
  Sums<Tag<T>, kVectors> sums[kEntries];
  std::int64_t first = 0;
  for (; first + kSampledChains <= depth; first += kSampledChains) {
    look_ahead(first);
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const std::int64_t start = first + v * kWidth;
      TOPOS_UNROLL
      for (int e = 0; e < kEntries; ++e) {
        sums[e].vectors[v] = multiply_add(kTag, hn::LoadU(kTag, left(e) + start),
                                          hn::LoadU(kTag, right(e) + start), sums[e].vectors[v]);
      }
    }
  }
  TOPOS_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    if (first == depth) break;
    // A vector that starts no later than the row's end stays within its buffer's slack.
    const std::int64_t start = std::min<std::int64_t>(first + v * kWidth, depth);
    const auto inside = hn::FirstN(kTag, depth - start);
    TOPOS_UNROLL
    for (int e = 0; e < kEntries; ++e) {
      sums[e].vectors[v] = multiply_add(
          kTag, hn::IfThenElseZero(inside, hn::LoadU(kTag, left(e) + start)),
          hn::IfThenElseZero(inside, hn::LoadU(kTag, right(e) + start)), sums[e].vectors[v]);
    }
  }
  TOPOS_UNROLL
  for (int e = 0; e < kEntries; ++e) {
    auto& chains = sums[e].vectors;
    for (int half = kVectors / 2; half > 0; half /= 2) {
      for (int v = 0; v < half; ++v) chains[v] = hn::Add(chains[v], chains[v + half]);
    }
    *out(e) = sum_of_lanes(kTag, chains[0]);
  }
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
