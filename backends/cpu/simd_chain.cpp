// The inner loops of the sparse chain. A lane is a record, so each lane runs the reference's own
// chain of multiply-adds. A shared bundle is bound by those, and the others by loads from the tile.

#include <array>
#include <bit>

#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_chain.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

/// A bundle's sums fill half the registers.
constexpr int kBundleSize = kRegisters / 2 / kMostVectors;

template <class T, int kVectors>
HWY_INLINE void finish(Sums<T, kVectors> sums, const Run<T>& run, std::int64_t output, T* out) {
  const Tag<T> tag;
  const Vector<T> low = hn::Set(tag, run.low);
  const Vector<T> high = hn::Set(tag, run.high);
  TOPOS_UNROLL
  for (Vector<T>& sum : sums.vectors) {
    sum = hn::Add(sum, hn::Set(tag, run.biases[output]));
    sum = hn::IfThenElse(hn::Le(sum, low), low, sum);
    sum = hn::IfThenElse(hn::Ge(sum, high), high, sum);
  }
  sums.store(out + run.targets[output]);
}

template <class T, int kVectors, bool kShared>
void run_bundles(const Run<T> run, const T* in, T* out) {
  using Row = Sums<T, kVectors>;
  const std::uint32_t* source = run.sources;
  const T* weight = run.weights;
  for (std::int64_t bundle = 0; bundle < run.bundles; ++bundle) {
    Row sums[kBundleSize];
    for (std::int64_t k = 0; k < run.terms; ++k) {
      if constexpr (kShared) {
        const Row terms(in + *source++);
        TOPOS_UNROLL
        for (Row& sum : sums) sum.accumulate(*weight++, terms);
      } else {
        TOPOS_UNROLL
        for (Row& sum : sums) sum.accumulate(*weight++, Row(in + *source++));
      }
    }
    TOPOS_UNROLL
    for (int i = 0; i < kBundleSize; ++i) finish(sums[i], run, bundle * kBundleSize + i, out);
  }
}

template <class T, int kVectors>
void run_singles(const Run<T> run, const T* in, T* out) {
  for (std::int64_t output = 0; output < run.bundles; ++output) {
    const std::int64_t first = output * run.terms;
    finish(sparse_dot<T, kVectors>(run.sources + first, run.weights + first, run.terms, in, 1), run,
           output, out);
  }
}

template <class T, int kVectors = kMostVectors>
void run_any(const Run<T>& run, const T* in, T* out, int vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return run_any<T, kVectors - 1>(run, in, out, vectors);
  }
  switch (run.kind) {
    case Run<T>::Kind::shared:
      return run_bundles<T, kVectors, true>(run, in, out);
    case Run<T>::Kind::interleaved:
      return run_bundles<T, kVectors, false>(run, in, out);
    case Run<T>::Kind::single:
      return run_singles<T, kVectors>(run, in, out);
  }
}

template <class T>
std::uint64_t alive(const T* tile, std::int64_t stride, std::int64_t features, int vectors) {
  // Where few records die, the first features settle it.
  constexpr std::int64_t kFeaturesBetweenLooks = 32;
  const Tag<T> tag;
  std::uint64_t found = 0;
  for (int v = 0; v < vectors; ++v) {
    auto zero = hn::FirstN(tag, kLanes<T>);
    for (std::int64_t first = 0; first < features && !hn::AllFalse(tag, zero);
         first += kFeaturesBetweenLooks) {
      for (std::int64_t i = first; i < std::min(features, first + kFeaturesBetweenLooks); ++i) {
        zero =
            hn::And(zero, hn::Eq(hn::LoadU(tag, tile + i * stride + v * kLanes<T>), hn::Zero(tag)));
      }
    }
    std::uint8_t bytes[8]{};
    hn::StoreMaskBits(tag, hn::Not(zero), bytes);
    found |= math::bit_cast<std::uint64_t>(std::to_array(bytes)) << (v * kLanes<T>);
  }
  return found;
}

template <class T>
void pack(const T* tile, std::int64_t stride, std::int64_t features, std::uint64_t chosen, T* out,
          std::int64_t out_stride) {
  const Tag<T> tag;
  for (; chosen != 0; chosen >>= kLanes<T>, tile += kLanes<T>) {
    const std::uint64_t bits = chosen & ((std::uint64_t{1} << kLanes<T>)-1);
    if (bits == 0) continue;
    const auto mask = hn::LoadMaskBits(tag, reinterpret_cast<const std::uint8_t*>(&bits));
    for (std::int64_t i = 0; i < features; ++i) {
      hn::StoreU(hn::Compress(hn::LoadU(tag, tile + i * stride), mask), tag, out + i * out_stride);
    }
    out += std::popcount(bits);
  }
}

template <class T>
constexpr ChainLoops<T> kLoops{kLanes<T>, kBundleSize, run_any<T>, alive<T>, pack<T>};

}  // namespace

void get_chain_loops(AllChainLoops& loops) { loops = {kLoops<float>, kLoops<double>}; }

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::AllChainLoops topos::detail::cpu::chain_loops(Target target) {
  AllChainLoops loops;
  TOPOS_FOR_TARGET(target, get_chain_loops)(loops);
  return loops;
}
#endif
