// The loops that measure the processor. They read and write volatile numbers, or the compiler would
// work them out.

#include "backends/cpu/ceilings.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_ceilings.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

template <class T, int kVectors>
HWY_INLINE void keep(const Sums<Tag<T>, kVectors>& sums) {
  T elements[kVectors * kLanes<Tag<T>>];
  sums.store(elements);
  [[maybe_unused]] volatile T kept = 0;
  for (const T element : elements) kept = element;
}

template <class T>
std::int64_t multiply_adds() {
  // Enough independent chains to fill two pipelines, and few enough for 16 registers.
  constexpr int kChains = 12;
  constexpr std::int64_t kSteps = 1 << 14;
  const Tag<T> tag;
  const volatile T seed = 0.5;
  const auto half = hn::Set(tag, T{seed});
  Sums<Tag<T>, kChains> chains;
  TOPOS_UNROLL
  for (int chain = 0; chain < kChains; ++chain) chains.vectors[chain] = hn::Set(tag, T{seed});
  for (std::int64_t step = 0; step < kSteps; ++step) {
    TOPOS_UNROLL
    for (int chain = 0; chain < kChains; ++chain)
      chains.vectors[chain] = multiply_add(tag, chains.vectors[chain], half, half);
  }
  keep<T>(chains);
  return 2 * kSteps * kChains * kLanes<Tag<T>>;
}

void read_all(const float* values, std::int64_t count) {
  // A core fetches several streams faster than one.
  constexpr int kStreams = 4;
  const Tag<float> tag;
  const std::int64_t length = count / kStreams;
  Sums<Tag<float>, kStreams> sums;
  for (std::int64_t i = 0; i < length; i += kLanes<Tag<float>>) {
    TOPOS_UNROLL
    for (int stream = 0; stream < kStreams; ++stream) {
      sums.vectors[stream] =
          hn::Add(sums.vectors[stream], hn::LoadU(tag, values + stream * length + i));
    }
  }
  keep<float>(sums);
}

constexpr CeilingLoops kLoops{multiply_adds<float>, multiply_adds<double>, read_all};

}  // namespace
}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::CeilingLoops topos::detail::cpu::ceiling_loops(Target target) {
  return *TOPOS_FOR_TARGET(target, kLoops);
}
#endif
