// Cascades. Half the registers go through all the links together, which pays for choosing each
// link's operation at run time.

#include "backends/cpu/cascade.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_cascade.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/maximum-inl.hpp"
#include "backends/cpu/strong_zeros-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

#if TOPOS_X86_VECTORS

/// In elements: a strip, so that memory is busy while the rest of an expression runs.
constexpr std::int64_t kAhead = 1024;

/// `operand(v)` gives the link's operand for vector `v`.
template <class D, int kVectors, class Operand>
HWY_INLINE void follow(Link::Kind kind, Sums<D, kVectors>& running, Operand operand) {
#define TOPOS_LINK(kind, value)          \
  case Link::Kind::kind:                 \
    TOPOS_UNROLL                         \
    for (int v = 0; v < kVectors; ++v) { \
      auto& x = running.vectors[v];      \
      const auto y = operand(v);         \
      x = (value);                       \
    }                                    \
    return
  switch (kind) {
    TOPOS_LINK(load, y);
    TOPOS_LINK(add, hn::Add(x, y));
    TOPOS_LINK(subtract, hn::Sub(x, y));
    TOPOS_LINK(subtract_from, hn::Sub(y, x));
    TOPOS_LINK(multiply, hn::Mul(x, y));
    TOPOS_LINK(divide, hn::Div(x, y));
    TOPOS_LINK(divide_into, hn::Div(y, x));
    TOPOS_LINK(strong_multiply, strong_multiply(D{}, x, y));
    TOPOS_LINK(strong_divide, strong_divide(D{}, x, y));
    TOPOS_LINK(strong_divide_into, strong_divide(D{}, y, x));
    TOPOS_LINK(maximum, maximum(D{}, x, y));
    TOPOS_LINK(minimum, minimum(x, y));
  }
#undef TOPOS_LINK
  __builtin_unreachable();
}

/// Takes as many whole blocks of `kVectors` vectors as there are from `i` on, and gives their end.
template <int kVectors, class D>
HWY_INLINE std::int64_t run_blocks(D tag, std::span<const Link> links, std::int64_t i,
                                   std::int64_t count, float* out) {
  constexpr std::int64_t kBlock = kVectors * kLanes<D>;
  static_assert(kCascadeBlock % kBlock == 0);
  for (; i + kBlock <= count; i += kBlock) {
    TOPOS_UNROLL
    for (int line = 0; line < kBlock / 16; ++line)
      __builtin_prefetch(links[0].operand + i + kAhead + line * 16);
    Sums<D, kVectors> running;
    for (const Link& link : links) {
      if (link.extent == Link::Extent::element) {
        const auto same = hn::Set(tag, *link.operand);
        follow(link.kind, running, [&](int) HWY_ATTR { return same; });
      } else {
        const float* operand =
            link.operand + (link.extent == Link::Extent::block ? i & (kCascadeBlock - 1) : i);
        follow(link.kind, running,
               [&](int v) HWY_ATTR { return hn::LoadU(tag, operand + v * kLanes<D>); });
      }
    }
    running.store(out + i);
  }
  return i;
}

HWY_FLATTEN void cascade(std::span<const Link> links, std::int64_t count, float* out) {
  std::int64_t done = run_blocks<kRegisters / 2>(Tag<float>{}, links, 0, count, out);
  done = run_blocks<4>(Tag<float>{}, links, done, count, out);
  done = run_blocks<1>(Tag<float>{}, links, done, count, out);
  run_blocks<1>(hn::CappedTag<float, 1>{}, links, done, count, out);
}

constexpr Cascade kCascade = cascade;
#else
constexpr Cascade kCascade = nullptr;
#endif

}  // namespace

Cascade get_cascade() { return kCascade; }

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::Cascade topos::detail::cpu::cascade_loop(Target target) {
  return TOPOS_FOR_TARGET(target, get_cascade)();
}
#endif
