// The tree of one block of moments. The parts of a level have at most two sizes, so counts are
// scalars, and lanes are parts or columns alike. A whole block does most of its levels in
// registers. A block whose squares prove not to be in range is merged again, with every guard.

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
constexpr int kTrees = kReduceBlock / kInRegisters;

template <class D>
struct Parts {
  hn::Vec<D> mean, squares;
};

/// math::merge_in_range for two parts of `count` elements each.
template <class D>
HWY_INLINE Parts<D> merge_equals(Parts<D> a, Parts<D> b, std::int64_t count) {
  const D tag;
  const auto distance = hn::Sub(b.mean, a.mean);
  return {multiply_add(tag, distance, hn::Set(tag, 0.5), a.mean),
          multiply_add(tag, hn::Mul(distance, hn::Set(tag, static_cast<hn::TFromD<D>>(count) / 2)),
                       distance, hn::Add(a.squares, b.squares))};
}

/// The moments of `kLeaves` vectors, `stride` apart.
template <int kLeaves, class T>
HWY_INLINE Parts<Tag<T>> even_tree(const T* leaves, std::int64_t stride, Lookahead& next) {
  const Tag<T> tag;
  if constexpr (kLeaves == 1) {
    return {hn::LoadU(tag, leaves), hn::Zero(tag)};
  } else {
    if constexpr (kLeaves == 4) next.fetch(4 * kLanes<Tag<T>> * sizeof(T));
    const auto a = even_tree<kLeaves / 2>(leaves, 2 * stride, next);
    return merge_equals(a, even_tree<kLeaves / 2>(leaves + stride, 2 * stride, next), kLeaves / 2);
  }
}

/// Takes a whole block down to `count` parts in all.
template <class T>
HWY_INLINE void merge_evenly(const T* leaves, std::int64_t count, T* means, T* squares,
                             Lookahead next) {
  const Tag<T> tag;
  for (std::int64_t i = 0; i < count; i += kLanes<Tag<T>>) {
    const auto parts = even_tree<kInRegisters>(leaves + i, count, next);
    hn::StoreU(parts.mean, tag, means + i);
    hn::StoreU(parts.squares, tag, squares + i);
  }
}

/// Merges the 2 * kHalf parts of one line's whole block, in vectors that narrow as they do.
template <int kHalf, class T>
HWY_INLINE void merge_line(T* means, T* squares) {
  using D = hn::CappedTag<T, kHalf>;
  const auto at = [&](int i) HWY_ATTR {
    return Parts<D>{hn::LoadU(D{}, means + i), hn::LoadU(D{}, squares + i)};
  };
  for (int i = 0; i < kHalf; i += kLanes<D>) {
    const Parts<D> both = merge_equals(at(i), at(i + kHalf), kReduceBlock / kHalf / 2);
    hn::StoreU(both.mean, D{}, means + i);
    hn::StoreU(both.squares, D{}, squares + i);
  }
  if constexpr (kHalf > 1) merge_line<kHalf / 2>(means, squares);
}

template <bool kIsGuarded, class T>
HWY_INLINE math::Moments<T> merge_parts(const math::Moments<T>& a, const math::Moments<T>& b) {
  if constexpr (kIsGuarded) {
    return math::merge(a, b);
  } else {
    return math::merge_in_range(a, b);
  }
}

/// The first level, which leaves `parts` rows.
template <bool kIsGuarded, class T>
void merge_leaves(const T* leaves, std::int64_t rows, std::int64_t parts, std::int64_t width,
                  T* means, T* squares) {
  using Part = math::Moments<T>;
  const std::int64_t paired = rows - parts;
#pragma GCC ivdep
  for (std::int64_t i = 0; i < paired * width; ++i) {
    const Part both =
        merge_parts<kIsGuarded>(Part::of(leaves[i]), Part::of(leaves[i + parts * width]));
    means[i] = both.mean;
    squares[i] = both.squares;
  }
  std::copy(leaves + paired * width, leaves + parts * width, means + paired * width);
  std::fill(squares + paired * width, squares + parts * width, T{0});
}

template <bool kIsGuarded, class T>
void merge_block(const T* leaves, std::int64_t rows, std::int64_t width, T* means, T* squares,
                 Lookahead next) {
  using Part = math::Moments<T>;
  std::int64_t parts = kTrees;
  if (kIsGuarded || !HWY_NATIVE_FMA || rows != kReduceBlock) {
    parts = half_of(std::max<std::int64_t>(rows, 2));
    merge_leaves<kIsGuarded>(leaves, rows, parts, width, means, squares);
  } else if (width > 1) {
    merge_evenly(leaves, parts * width, means, squares, next);
  } else {
    // The strides of one line are constants.
    merge_evenly(leaves, kTrees, means, squares, next);
    return merge_line<kTrees / 2>(means, squares);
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
        const Part both = merge_parts<kIsGuarded>(Part{first_count, means[i], squares[i]},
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

template <class T>
void reduce_moments(const T* leaves, std::int64_t rows, std::int64_t width, T* means, T* squares,
                    Lookahead next) {
  merge_block<false>(leaves, rows, width, means, squares, next);
  if (std::count_if(squares, squares + width, [](T sum) { return sum < math::kInfinity<T>; }) <
      width)
    merge_block<true>(leaves, rows, width, means, squares, next);
}

}  // namespace
}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::AllMomentsTrees topos::detail::cpu::moments_trees(Target target) {
  return {TOPOS_FOR_TARGET(target, reduce_moments<float>),
          TOPOS_FOR_TARGET(target, reduce_moments<double>)};
}
#endif
