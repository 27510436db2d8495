// What reductions combine their elements with. Each has a `Partial` result, `of` one element or of
// none, and `apply` gives that of two neighbours in the tree.

#pragma once

#include "kernels/common.hpp"
#include "kernels/math/moments.hpp"

namespace topos::kernels {

/// For the reductions whose partial result is one more element.
template <class T, T (*kApply)(T, T)>
struct Monoid {
  using Partial = T;
  static constexpr bool kCounts = false;

  TOPOS_FN static T of(T x) { return x; }
  TOPOS_FN static T apply(T a, T b) { return kApply(a, b); }
};

template <class T>
struct Add : Monoid<T, math::add<T>> {
  TOPOS_FN static T none() { return kNeutral<T>; }
};

template <class T>
struct Multiply : Monoid<T, math::multiply<T>> {
  TOPOS_FN static T none() { return 1; }
};

template <class T>
TOPOS_FN constexpr T extreme(bool highest) {
  if constexpr (math::Floating<T>) {
    return highest ? math::kInfinity<T> : -math::kInfinity<T>;
  } else if constexpr (math::Integer<T>) {
    return highest ? math::kHighest<T> : math::kLowest<T>;
  } else {
    return highest;
  }
}

template <class T>
struct Maximum : Monoid<T, math::maximum<T>> {
  TOPOS_FN static T none() { return extreme<T>(false); }
};

template <class T>
struct Minimum : Monoid<T, math::minimum<T>> {
  TOPOS_FN static T none() { return extreme<T>(true); }
};

template <class T, bool kStaysShrunk>
struct MergeMoments {
  using Partial = math::Moments<T>;
  /// A merge divides by the count, unless the compiler knows it.
  static constexpr bool kCounts = true;

  TOPOS_FN static Partial of(T x) { return Partial::of(x); }
  TOPOS_FN static Partial none() { return {}; }
  TOPOS_FN static Partial apply(const Partial& a, const Partial& b) {
    return b.count == 0 ? a : math::merge(a, b);
  }
  TOPOS_FN static T variance(const Partial& whole) { return whole.variance(kStaysShrunk); }

  /// Half the work, for a tree of elements. It is right if the root `is_in_range`.
  struct InRange {
    TOPOS_FN static Partial apply(const Partial& a, const Partial& b) {
      return b.count == 0 ? a : math::merge_in_range(a, b);
    }
  };
  TOPOS_FN static bool is_in_range(const Partial& root) {
    return root.squares < math::kInfinity<T>;
  }
};

/// Combines two packs, element by element.
template <class Combine>
struct Elementwise {
  template <class Partial, int N>
  TOPOS_FN static Pack<Partial, N> apply(Pack<Partial, N> a, const Pack<Partial, N>& b) {
    TOPOS_UNROLL
    for (int element = 0; element < N; ++element) {
      a[element] = Combine::apply(a[element], b[element]);
    }
    return a;
  }
};

}  // namespace topos::kernels
