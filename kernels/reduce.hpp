// One pass of a reduction over the middle axis of [outer, length, inner].
//
// A unit is one block of `kBlock` positions at one outer and inner index, and gives one value.
// Folding a block in half again and again first combines positions that are equal modulo
// `kPartials`, so a thread folds such a class in registers, and the unit's classes then meet in
// shared memory: the reference's tree exactly. Neighbouring threads take neighbouring classes
// (`kAlongLength`) or units, whichever are neighbours in memory. It is bound by memory bandwidth.

#pragma once

#include "kernels/expression.hpp"

namespace topos::kernels {

template <class T>
struct Add {
  static constexpr T kIdentity = kNeutral<T>;
  TOPOS_FN static T apply(T a, T b) { return math::add(a, b); }
};

template <class T>
struct Multiply {
  static constexpr T kIdentity = 1;
  TOPOS_FN static T apply(T a, T b) { return math::multiply(a, b); }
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
struct Maximum {
  static constexpr T kIdentity = extreme<T>(false);
  TOPOS_FN static T apply(T a, T b) { return math::maximum(a, b); }
};

template <class T>
struct Minimum {
  static constexpr T kIdentity = extreme<T>(true);
  TOPOS_FN static T apply(T a, T b) { return math::minimum(a, b); }
};

/// Folds `term(0)` to `term(kCount - 1)` in half until one is left. `kCount` is a power of two.
template <class Combine, int kCount, class Term>
TOPOS_FN auto fold(const Term& term) {
  decltype(term(0)) terms[kCount];
  TOPOS_UNROLL
  for (int index = 0; index < kCount; ++index) {
    terms[index] = term(index);
  }
  // Laid end to end, the levels of the tree are one loop that every compiler can unroll.
  int half = kCount / 2;
  int index = 0;
  TOPOS_UNROLL
  for (int step = 1; step < kCount; ++step) {
    terms[index] = Combine::apply(terms[index], terms[index + half]);
    if (++index == half) {
      index = 0;
      half /= 2;
    }
  }
  return terms[0];
}

template <class Config>
class Reduction {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Combine = typename Config::Combine;

  static constexpr int kPack = Config::kPack;
  static constexpr int kPartials = Config::kPartials;
  static constexpr int kUnits = Config::kUnits;
  static constexpr Index kInner = Config::kInner;
  static constexpr Index kBlocks = parts<Index>(Config::kLength, Config::kBlock);
  static constexpr Index kAllUnits = Config::kOuter * kBlocks * kInner;

  struct Shared {
    /// The odd row length puts neighbouring units in different banks.
    T partials[kUnits][kPartials | 1];
  };

  struct CombinePacks {
    TOPOS_FN static Pack<T, kPack> apply(Pack<T, kPack> a, const Pack<T, kPack>& b) {
      TOPOS_UNROLL
      for (int lane = 0; lane < kPack; ++lane) {
        a[lane] = Combine::apply(a[lane], b[lane]);
      }
      return a;
    }
  };

  /// The `kPack` classes of `unit` from `first_class` on.
  TOPOS_FN static Pack<T, kPack> fold_classes(const typename Config::Load& load, Index unit,
                                              int first_class) {
    const Index outer = unit / kInner / kBlocks;
    const Index first = unit / kInner % kBlocks * Config::kBlock + first_class;
    return fold<CombinePacks, Config::kSpan / kPartials>([&](int term) {
      const Index position = first + term * kPartials;
      if (position >= Config::kLength) {
        return repeated<kPack, T>(Combine::kIdentity);
      }
      return load((outer * Config::kLength + position) * kInner + unit % kInner, Width<kPack>{});
    });
  }

  /// In two levels, the first in place, to keep few values in registers.
  TOPOS_FN static T fold_partials(T* partials) {
    constexpr int kClasses = lesser(kPartials, 8);
    TOPOS_UNROLL_BY(1)
    for (int first = 0; first < kClasses; ++first) {
      partials[first] = fold<Combine, kPartials / kClasses>(
          [&](int term) { return partials[first + term * kClasses]; });
    }
    return fold<Combine, kClasses>([&](int term) { return partials[term]; });
  }

 public:
  TOPOS_FN static void run(const Memory& memory, const DenseOperands& operands) {
    constexpr int kSlices = kPartials / kPack;
    const typename Config::Load load(memory);
    const Result<Config> result(memory, operands.result);
    auto& partials = simt::static_shared<Shared>().partials;
    const int thread = thread_in_block();

    for (Index first = block_in_grid() * kUnits; first < kAllUnits;
         first += grid_blocks() * kUnits) {
      TOPOS_UNROLL_BY(1)
      for (int item = thread; item < kUnits * kSlices; item += Config::kThreads) {
        const int unit = Config::kAlongLength ? item / kSlices : item % kUnits;
        const int first_class = (Config::kAlongLength ? item % kSlices : item / kUnits) * kPack;
        if (first + unit < kAllUnits) {
          const Pack<T, kPack> folded = fold_classes(load, first + unit, first_class);
          TOPOS_UNROLL
          for (int lane = 0; lane < kPack; ++lane) {
            partials[unit][first_class + lane] = folded[lane];
          }
        }
      }
      simt::barrier();
      if (thread < kUnits && first + thread < kAllUnits) {
        result.write(first + thread, fold_partials(partials[thread]));
      }
      simt::barrier();
    }
  }
};

template <class Config>
TOPOS_FN void reduce(const Memory& memory, const DenseOperands& operands) {
  Reduction<Config>::run(memory, operands);
}

}  // namespace topos::kernels
