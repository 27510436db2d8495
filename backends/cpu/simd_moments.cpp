// The tree of one block of moments, a level at a time. The parts of a level have at most two sizes,
// so counts are scalars, and lanes are parts or columns alike.

#include <algorithm>
#include <bit>

#include "backends/cpu/targets.hpp"
#include "kernels/math/moments.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_moments.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void fold_moments(const T* leaves, std::int64_t rows, std::int64_t width, T* means, T* squares) {
  using Part = math::Moments<T>;
  const auto parts = static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(rows - 1, 1))));
  const std::int64_t paired = rows - parts;
#pragma GCC ivdep
  for (std::int64_t i = 0; i < paired * width; ++i) {
    const Part both = math::merge(Part::of(leaves[i]), Part::of(leaves[i + parts * width]));
    means[i] = both.mean;
    squares[i] = both.squares;
  }
  std::copy(leaves + paired * width, leaves + parts * width, means + paired * width);
  std::fill(squares + paired * width, squares + parts * width, T{0});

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
