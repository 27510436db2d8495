// The inner loops of the sparse chain. A lane is a record, so each lane runs the reference's own
// chain of multiply-adds. A shared bundle is bound by those, and the others by loads from the tile.

#include <array>
#include <bit>

#include "backends/cpu/cache.hpp"
#include "backends/cpu/chain_loops.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_chain.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/accumulator-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

/// A bundle's sums fill about half the registers. One record needs four chains to hide their
/// latency.
template <class D>
constexpr int kBundleSize = kLanes<D> == 1 ? 4 : kRegisters / 2 / kMostVectors;

/// The weights stream from the last cache or from memory, faster than the processor's own
/// prefetcher keeps up with while the tile is being gathered from. This many entries ahead is best.
constexpr int kPrefetchDistance = 1024;
/// Narrower vectors take the weights so much more slowly that the processor does keep up. They
/// have loads to spare for the records instead.
constexpr bool kFetchesWeights = kLanes<Tag<std::uint8_t>> >= kCacheLineBytes;

/// The usual activation is compiled in, since a bundle is too little work to repay interpreting it.
template <class D, int kVectors, class T>
HWY_INLINE void finish(Sums<D, kVectors> sums, const Run<T>& run, std::int64_t output, T* out) {
  operate<Operation::add>(sums, run.biases[output]);
  operate<Operation::at_least>(sums, run.low);
  operate<Operation::at_most>(sums, run.high);
  sums.store(out + run.targets[output] * run.stride);
}

/// One record is bound by its instructions, so it spends none on a stride or a prefetch.
template <class D, int kVectors, bool kShared, class T>
void run_bundles(const Run<T> run, const T* in, T* out) {
  using Row = Sums<D, kVectors>;
  constexpr bool kIsOneRecord = kLanes<D> == 1 && kLanes<Tag<T>> > 1;
  const std::int64_t stride = kIsOneRecord ? 1 : run.stride;
  const std::uint16_t* source = run.bundle_sources;
  const T* weight = run.weights;
  for (std::int64_t bundle = 0; bundle < run.bundles; ++bundle) {
    Row sums[kBundleSize<D>];
    for (std::int64_t k = 0; k < run.terms; ++k) {
      if constexpr (kFetchesWeights && !kIsOneRecord) {
        __builtin_prefetch(weight + kPrefetchDistance, 0, 2);
        __builtin_prefetch(source + kPrefetchDistance, 0, 2);
      }
      if constexpr (kShared) {
        const Row terms(in + *source++ * stride);
        TOPOS_UNROLL
        for (Row& sum : sums) sum.accumulate(*weight++, terms);
      } else {
        if (!kFetchesWeights && !kIsOneRecord && run.outgrows_cache) {
          TOPOS_UNROLL
          for (int i = 0; i < kBundleSize<D>; ++i) {
            const T* later = in + source[kSourcesAhead + i] * stride;
            TOPOS_UNROLL
            for (int lane = 0; lane < kVectors * kLanes<D>; lane += kCacheLineBytes / sizeof(T))
              __builtin_prefetch(later + lane);
          }
        }
        TOPOS_UNROLL
        for (Row& sum : sums) sum.accumulate(*weight++, Row(in + *source++ * stride));
      }
    }
    TOPOS_UNROLL
    for (int i = 0; i < kBundleSize<D>; ++i) finish(sums[i], run, bundle * kBundleSize<D> + i, out);
  }
}

template <class Row, class T>
void run_singles(const Run<T> run, const T* in, T* out) {
  for (std::int64_t output = 0; output < run.bundles; ++output) {
    const std::int64_t first = output * run.terms;
    finish(
        sparse_dot<Row>(run.single_sources + first, run.weights + first, run.terms, in, run.stride),
        run, output, out);
  }
}

template <class D, int kVectors, class T>
void run_any(const Run<T>& run, const T* in, T* out, int vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return run_any<D, kVectors - 1>(run, in, out, vectors);
  }
  switch (run.kind) {
    case Run<T>::Kind::shared:
      return run_bundles<D, kVectors, true>(run, in, out);
    case Run<T>::Kind::interleaved:
      return run_bundles<D, kVectors, false>(run, in, out);
    case Run<T>::Kind::single:
      return run_singles<Sums<D, kVectors>>(run, in, out);
  }
}

template <class D, class T>
std::uint64_t alive(const T* tile, std::int64_t stride, std::int64_t features, int vectors) {
  // Where few records die, the first features settle it.
  constexpr std::int64_t kFeaturesBetweenLooks = 32;
  const D tag;
  std::uint64_t found = 0;
  for (int v = 0; v < vectors; ++v) {
    auto zero = hn::FirstN(tag, kLanes<D>);
    for (std::int64_t first = 0; first < features && !hn::AllFalse(tag, zero);
         first += kFeaturesBetweenLooks) {
      for (std::int64_t i = first; i < std::min(features, first + kFeaturesBetweenLooks); ++i) {
        zero =
            hn::And(zero, hn::Eq(hn::LoadU(tag, tile + i * stride + v * kLanes<D>), hn::Zero(tag)));
      }
    }
    std::uint8_t bytes[8]{};
    hn::StoreMaskBits(tag, hn::Not(zero), bytes);
    found |= math::bit_cast<std::uint64_t>(std::to_array(bytes)) << (v * kLanes<D>);
  }
  return found;
}

template <class D, class T>
void pack(const T* tile, std::int64_t stride, std::int64_t features, std::uint64_t chosen, T* out,
          std::int64_t out_stride) {
  const D tag;
  for (; chosen != 0; chosen >>= kLanes<D>, tile += kLanes<D>) {
    const std::uint64_t bits = chosen & ((std::uint64_t{1} << kLanes<D>)-1);
    if (bits == 0) continue;
    // Highway's Compress would look this order up again for each feature.
    hwy::MakeSigned<T> lanes[kLanes<D>]{};
    int count = 0;
    for (std::uint64_t rest = bits; rest != 0; rest &= rest - 1)
      lanes[count++] = std::countr_zero(rest);
    const auto order = hn::SetTableIndices(tag, lanes);
    for (std::int64_t i = 0; i < features; ++i) {
      hn::StoreU(hn::TableLookupLanes(hn::LoadU(tag, tile + i * stride), order), tag,
                 out + i * out_stride);
    }
    out += count;
  }
}

template <class D, int kVectors, class T = hn::TFromD<D>>
constexpr ChainLoops<T> kLoops{
    kLanes<D>,   kVectors,  kBundleSize<D>, !kFetchesWeights, run_any<D, kVectors, T>,
    alive<D, T>, pack<D, T>};

/// Few records take narrow vectors, which keeps their tiles small. Otherwise a feature's records
/// take up to 192 bytes: with more, two tiles of a thousand features crowd the weights out of L2.
template <class T>
ChainLoops<T> loops_for(std::int64_t records) {
  using Quarter = hn::CappedTag<T, 16 / sizeof(T)>;
  constexpr int kVectors = std::min<int>(kMostVectors, 192 / sizeof(T) / kLanes<Tag<T>>);
  if (records == 1) return kLoops<hn::CappedTag<T, 1>, 1>;
  return records <= kLanes<Quarter> ? kLoops<Quarter, 1> : kLoops<Tag<T>, kVectors>;
}

}  // namespace
}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
auto topos::detail::cpu::chain_loops(Target target, std::int64_t records) -> AllChainLoops {
  return {TOPOS_FOR_TARGET(target, loops_for<float>)(records),
          TOPOS_FOR_TARGET(target, loops_for<double>)(records)};
}
#endif
