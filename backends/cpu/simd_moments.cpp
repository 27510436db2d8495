// The tree of one block of moments. The parts of a level have at most two sizes, so counts are
// scalars, and lanes are parts or columns alike. A whole block does most of its levels in
// registers.

#include <algorithm>
#include <bit>

#include "backends/cpu/halving.hpp"
#include "backends/cpu/moments.hpp"
#include "backends/cpu/targets.hpp"
#include "kernels/math/moments.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_moments.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

/// The leaves of each tree that runs in registers.
constexpr int kInRegisters = 64;

template <class T>
struct Parts {
  hn::Vec<Tag<T>> mean, squares;
};

/// The moments of `kLeaves` vectors, `stride` apart: math::merge for equal counts and finite
/// distances.
template <int kLeaves, class T>
HWY_INLINE Parts<T> even_tree(const T* leaves, std::int64_t stride, Lookahead& next) {
  const Tag<T> tag;
  if constexpr (kLeaves == 1) {
    return {hn::LoadU(tag, leaves), hn::Zero(tag)};
  } else {
    if constexpr (kLeaves == 4) next.fetch(4 * kLanes<Tag<T>> * sizeof(T));
    const Parts<T> a = even_tree<kLeaves / 2>(leaves, 2 * stride, next);
    const Parts<T> b = even_tree<kLeaves / 2>(leaves + stride, 2 * stride, next);
    const auto distance = hn::Sub(b.mean, a.mean);
    return {multiply_add(tag, distance, hn::Set(tag, T{0.5}), a.mean),
            multiply_add(tag, hn::Mul(distance, hn::Set(tag, T{kLeaves} / 4)), distance,
                         hn::Add(a.squares, b.squares))};
  }
}

/// Takes a whole block down to `count` parts in all. False if some distance was not finite, which
/// shows in the squares.
template <class T>
bool merge_evenly(const T* leaves, std::int64_t count, T* means, T* squares, Lookahead next) {
  const Tag<T> tag;
  auto finite = hn::FirstN(tag, kLanes<Tag<T>>);
  for (std::int64_t i = 0; i < count; i += kLanes<Tag<T>>) {
    const Parts<T> parts = even_tree<kInRegisters>(leaves + i, count, next);
    hn::StoreU(parts.mean, tag, means + i);
    hn::StoreU(parts.squares, tag, squares + i);
    finite = hn::And(finite, hn::Lt(parts.squares, hn::Set(tag, math::kInfinity<T>)));
  }
  return hn::AllTrue(tag, finite);
}

/// The first level, which leaves `parts` rows.
template <class T>
void merge_leaves(const T* leaves, std::int64_t rows, std::int64_t parts, std::int64_t width,
                  T* means, T* squares) {
  using Part = math::Moments<T>;
  const std::int64_t paired = rows - parts;
#pragma GCC ivdep
  for (std::int64_t i = 0; i < paired * width; ++i) {
    const Part both = math::merge(Part::of(leaves[i]), Part::of(leaves[i + parts * width]));
    means[i] = both.mean;
    squares[i] = both.squares;
  }
  std::copy(leaves + paired * width, leaves + parts * width, means + paired * width);
  std::fill(squares + paired * width, squares + parts * width, T{0});
}

template <class T>
void fold_moments(const T* leaves, std::int64_t rows, std::int64_t width, T* means, T* squares,
                  Lookahead next) {
  using Part = math::Moments<T>;
  std::int64_t parts = kReduceBlock / kInRegisters;
  if (!HWY_NATIVE_FMA || rows < kReduceBlock ||
      !merge_evenly(leaves, parts * width, means, squares, next)) {
    parts = half_of(std::max<std::int64_t>(rows, 2));
    merge_leaves(leaves, rows, parts, width, means, squares);
  }
  for (std::int64_t half = parts / 2; half > 0; half /= 2) {
    // Of the 2 * half parts, the first `larger` have one element more than the rest.
    const auto smaller_count =
        static_cast<T>(rows >> std::countr_zero(static_cast<std::uint64_t>(2 * half)));
    const std::int64_t larger = rows & (2 * half - 1);
    const auto merge = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
      const T first_count = smaller_count + static_cast<T>(begin < larger);
      const T second_count = smaller_count + static_cast<T>(begin + half < larger);
#pragma GCC ivdep
      for (std::int64_t i = begin * width; i < end * width; ++i) {
        const std::int64_t j = i + half * width;
        const Part both = math::merge(Part{first_count, means[i], squares[i]},
                                      Part{second_count, means[j], squares[j]});
        means[i] = both.mean;
        squares[i] = both.squares;
      }
    };
    const std::int64_t change = larger & (half - 1);
    if (change > 0) merge(0, change);
    merge(change, half);
  }
}

}  // namespace

void get_moments_folds(AllMomentsFolds& folds) {
  folds = {fold_moments<float>, fold_moments<double>};
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::AllMomentsFolds topos::detail::cpu::moments_folds(Target target) {
  AllMomentsFolds folds;
  TOPOS_FOR_TARGET(target, get_moments_folds)(folds);
  return folds;
}
#endif
