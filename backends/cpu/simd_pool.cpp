// Max and min pooling in f32. An extreme is the same in any order, so each vector of windows takes
// its taps in turn, in a register.

#include "backends/cpu/pool.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_pool.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/accumulator-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

#if TOPOS_X86_VECTORS

/// The elements that are fetched ahead: of the result, so that its stores never wait for memory,
/// and of the image, which may be read in place.
constexpr std::int64_t kResultAhead = 512, kImageAhead = 2048;

template <Extreme kExtreme, class D, class V>
HWY_INLINE V extreme(D tag, V x, V y) {
  return kExtreme == Extreme::greatest ? maximum(tag, x, y) : minimum(x, y);
}

/// Windows that start `kStride` apart.
template <Extreme kExtreme, int kStride>
struct AnyTaps {
  static constexpr int kPace = kStride;
  std::span<const std::int64_t> taps;

  template <class D>
  HWY_INLINE static auto load(D tag, const float* first) {
    if constexpr (kStride == 1 || kLanes<D> == 1) {
      return hn::LoadU(tag, first);
    } else {
      // The band may be borrowed memory, so the upper vector ends with the last element it needs.
      const auto upper = hn::Reverse2(tag, hn::LoadU(tag, first + kLanes<D> - 1));
      return hn::ConcatEven(tag, upper, hn::LoadU(tag, first));
    }
  }

  template <class D>
  HWY_INLINE auto best(D tag, const float* window) const {
    for (int i = 0; i < kStride; ++i)
      __builtin_prefetch(window + taps.back() + i * kLanes<D> + kImageAhead);
    auto found = load(tag, window + taps[0]);
    for (const std::int64_t tap : taps.subspan(1))
      found = extreme<kExtreme>(tag, found, load(tag, window + tap));
    return found;
  }
};

/// Two by two with a stride of 2: the rows meet before the columns are parted, at half the loads.
template <Extreme kExtreme>
struct Squares {
  static constexpr int kPace = 2;
  std::int64_t below;

  HWY_INLINE explicit Squares(std::span<const std::int64_t> taps) : below(taps[2]) {}

  template <class D>
  HWY_INLINE auto best(D tag, const float* window) const {
    const float* next = window + kLanes<D>;
    for (const float* read : {window, next, window + below, next + below})
      __builtin_prefetch(read + kImageAhead);
    const auto low = extreme<kExtreme>(tag, hn::LoadU(tag, window), hn::LoadU(tag, window + below));
    const auto high = extreme<kExtreme>(tag, hn::LoadU(tag, next), hn::LoadU(tag, next + below));
    if constexpr (kLanes<D> == 1) {
      return extreme<kExtreme>(tag, low, high);
    } else {
      return extreme<kExtreme>(tag, hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low));
    }
  }
};

/// The last vector overlaps the one before it.
template <class D, class Windows>
HWY_INLINE void pool_run(D tag, const Windows& windows, const float* first, std::int64_t count,
                         float* out) {
  const std::int64_t last = count - kLanes<D>;
  if constexpr (kLanes<D> > 1) {
    using Narrower = hn::CappedTag<float, kLanes<D> == 4 ? 1 : kLanes<D> / 2>;
    if (HWY_UNLIKELY(last < 0)) return pool_run(Narrower{}, windows, first, count, out);
  }
  for (std::int64_t i = 0; i < last; i += kLanes<D>) {
    __builtin_prefetch(out + i + kResultAhead);
    hn::StoreU(windows.best(tag, first + i * Windows::kPace), tag, out + i);
  }
  __builtin_prefetch(out + last + kResultAhead);
  hn::StoreU(windows.best(tag, first + last * Windows::kPace), tag, out + last);
}

template <class Windows>
HWY_FLATTEN void pool_windows(const float* band, const Access& starts,
                              std::span<const std::int64_t> taps, std::int64_t begin,
                              std::int64_t count, float* out) {
  const Windows windows{taps};
  starts.for_each_run(begin, count,
                      [&](std::int64_t done, std::int64_t first, Access::Axis run) HWY_ATTR {
                        pool_run(Tag<float>{}, windows, band + first, run.length, out + done);
                      });
}

#endif

PoolLoops loops_for([[maybe_unused]] std::int64_t stride,
                    [[maybe_unused]] std::span<const std::int64_t> taps) {
#if TOPOS_X86_VECTORS
  using enum Extreme;
  if (stride == 2 && taps.size() == 4 && taps[1] == 1 && taps[3] == taps[2] + 1)
    return {pool_windows<Squares<greatest>>, pool_windows<Squares<least>>};
  if (stride == 2) return {pool_windows<AnyTaps<greatest, 2>>, pool_windows<AnyTaps<least, 2>>};
  if (stride == 1) return {pool_windows<AnyTaps<greatest, 1>>, pool_windows<AnyTaps<least, 1>>};
#endif
  return {};
}

}  // namespace
}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
auto topos::detail::cpu::pool_loops(Target target, std::int64_t stride,
                                    std::span<const std::int64_t> taps) -> PoolLoops {
  return TOPOS_FOR_TARGET(target, loops_for)(stride, taps);
}
#endif
