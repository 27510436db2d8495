// Reading through strides, with each target's own vectors. A view's runs are often a few vectors
// long, so they are copied in line, with a last vector that overlaps the one before it.

#include "backends/cpu/targets.hpp"
#include "core/plan/access.hpp"
#include "core/tensor/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_views.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Copies one run, with the widest vectors that it fills.
template <class D, class Word = hn::TFromD<D>>
HWY_INLINE void copy_run(D tag, const Word* from, Access::Axis run, Word* out) {
  constexpr std::int64_t kLanes = hn::MaxLanes(D{});
  const std::int64_t last = run.length - kLanes;
  if constexpr (kLanes * sizeof(Word) > 16) {
    if (last < 0) return copy_run(hn::Half<D>{}, from, run, out);
  }
  if (last >= 0 && run.stride == 1) {
    for (std::int64_t i = 0; i < last; i += kLanes)
      hn::StoreU(hn::LoadU(tag, from + i), tag, out + i);
    return hn::StoreU(hn::LoadU(tag, from + last), tag, out + last);
  }
  if (last >= 0 && run.stride == 0) {
    const auto same = hn::Set(tag, *from);
    for (std::int64_t i = 0; i < last; i += kLanes) hn::StoreU(same, tag, out + i);
    return hn::StoreU(same, tag, out + last);
  }
#if HWY_TARGET != HWY_SCALAR
  // The element after the run is read too. Every HostBuffer has room for that.
  if (last >= 0 && run.stride == 2) {
    for (std::int64_t next = 0; next < run.length; next += kLanes) {
      const std::int64_t i = std::min(next, last);
      const auto low = hn::LoadU(tag, from + 2 * i);
      hn::StoreU(hn::ConcatEven(tag, hn::LoadU(tag, from + 2 * i + kLanes), low), tag, out + i);
    }
    return;
  }
#endif
  for (std::int64_t i = 0; i < run.length; ++i) out[i] = from[i * run.stride];
}

template <class Word>
HWY_FLATTEN const void* read_view(const void* source, const Access& access, std::int64_t begin,
                                  std::int64_t count, void* out) {
  const auto* words = static_cast<const Word*>(source);
  const void* strip = out;
  access.for_each_run(
      begin, count, [&](std::int64_t done, std::int64_t first, Access::Axis run) HWY_ATTR {
        if (run.stride == 1 && run.length == count) {
          strip = words + first;
        } else {
          copy_run(hn::ScalableTag<Word>{}, words + first, run, static_cast<Word*>(out) + done);
        }
      });
  return strip;
}

}  // namespace

ViewReader get_view_reader(std::size_t size) {
  return dispatch_width(size, []<class Word>(Word) -> ViewReader { return read_view<Word>; });
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::ViewReader topos::detail::cpu::view_reader(Target target, std::size_t size) {
  return TOPOS_FOR_TARGET(target, get_view_reader)(size);
}
#endif
