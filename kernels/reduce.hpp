// One pass of a reduction, or of the moments, over the middle axis of [outer, length, inner].
//
// A unit is one block of `kBlock` positions at one outer and inner index, and gives one partial
// result. Halving a block again and again first combines positions that are equal modulo
// `kPartials`, so a thread reduces such a class in registers, and the unit's classes then meet in
// shared memory by the same rule: the reference's tree exactly. A thread takes `kPack` classes
// (`kAlongLength`) or units, whichever are neighbours in memory, and the next thread the next
// ones. It is bound by memory bandwidth.

#pragma once

#include "kernels/combine.hpp"
#include "kernels/expression.hpp"

namespace topos::kernels {

/// Reduces `term(0)` to `term(kCount - 1)` by halving. `kCount` is a power of two.
template <class Combine, int kCount, class Term>
TOPOS_FN auto reduce_tree(const Term& term) {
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
  using Index = typename Config::Index;
  using Combine = typename Config::Combine;
  using Partial = typename Combine::Partial;

  static constexpr int kPack = Config::kPack;
  static constexpr u32 kPartials = Config::kPartials;
  static constexpr u32 kUnits = Config::kUnits;
  static constexpr Index kLength = Config::kLength;
  static constexpr Index kInner = Config::kInner;
  static constexpr Index kBlocks = parts<Index>(kLength, Config::kBlock);
  static constexpr Index kAllUnits = Config::kOuter * kBlocks * kInner;
  /// How many partial results a thread combines between two barriers.
  static constexpr u32 kRadix = 8;

  struct Shared {
    /// The odd row length puts neighbouring units in different banks.
    Partial partials[kUnits][kPartials | 1];
  };

 public:
  TOPOS_FN Reduction(const Memory& memory, const CopyOperands& operands)
      : memory_(memory), operands_(operands), shared_(simt::static_shared<Shared>()) {}

  TOPOS_FN void run() const {
    for (Index first = block_in_grid() * kUnits; first < kAllUnits;
         first += grid_blocks() * kUnits) {
      reduce_elements(first);
      reduce_partials<kPartials>(first);
      simt::barrier();
    }
  }

 private:
  template <u32 kItems, class Body>
  TOPOS_FN static void share_out(const Body& body) {
    TOPOS_UNROLL_BY(1)
    for (u32 item = thread_in_block(); item < kItems; item += Config::kThreads) {
      body(item);
    }
  }

  TOPOS_FN Pack<Partial, kPack> read(Index index) const {
    if constexpr (Config::kIsFirst) {
      const auto elements = typename Config::Load(memory_)(index, Width<kPack>{});
      Pack<Partial, kPack> partials;
      TOPOS_UNROLL
      for (int element = 0; element < kPack; ++element) {
        partials[element] = Combine::of(elements[element]);
      }
      return partials;
    } else {
      return {{memory_.at<const Partial>(operands_.from)[index]}};
    }
  }

  TOPOS_FN void write(Index unit, const Partial& partial) const {
    if constexpr (kBlocks > 1) {
      memory_.at<Partial>(operands_.to)[unit] = partial;
    } else if constexpr (Combine::kCounts) {
      auto* moments = memory_.at<typename Config::T>(operands_.to);
      moments[unit] = partial.mean;
      moments[kAllUnits + unit] = Combine::variance(partial);
    } else {
      Result<Config>(memory_, operands_.to).write(unit, partial);
    }
  }

  /// A position past the end reads the first instead, so that no branch holds up the next load.
  template <bool kIsFull>
  TOPOS_FN Pack<Partial, kPack> reduce_class(Index unit, u32 first_class) const {
    const Index outer = unit / kInner / kBlocks;
    const Index first = unit / kInner % kBlocks * Config::kBlock + first_class;
    constexpr int kTerms = Config::kSpan / kPartials;
    const auto terms = [&](int term) {
      const Index position = first + term * kPartials;
      const bool exists = kIsFull || position < kLength;
      auto partials = read((outer * kLength + (exists ? position : 0)) * kInner + unit % kInner);
      TOPOS_UNROLL
      for (int element = 0; element < kPack; ++element) {
        if (!exists) {
          partials[element] = Combine::none();
        }
      }
      return partials;
    };
    if constexpr (Combine::kCounts && Config::kIsFirst) {
      const auto roots = reduce_tree<Elementwise<typename Combine::InRange>, kTerms>(terms);
      bool are_in_range = true;
      TOPOS_UNROLL
      for (int element = 0; element < kPack; ++element) {
        are_in_range &= Combine::is_in_range(roots[element]);
      }
      if (are_in_range) {
        return roots;
      }
      // The elements are read again, rather than held in registers for so rare a case.
      asm volatile("" ::: "memory");
    }
    return reduce_tree<Elementwise<Combine>, kTerms>(terms);
  }

  /// In a full block the compiler knows every count, which is worth a second copy of the code.
  TOPOS_FN Pack<Partial, kPack> reduce_any_class(Index unit, u32 first_class) const {
    if constexpr (Combine::kCounts && Config::kIsFirst && kLength % Config::kSpan != 0) {
      if (unit / kInner % kBlocks + 1 < kBlocks) {
        return reduce_class<true>(unit, first_class);
      }
    }
    return reduce_class < kLength % Config::kSpan == 0 > (unit, first_class);
  }

  TOPOS_FN void reduce_elements(Index first) const {
    constexpr bool kAlong = Config::kAlongLength;
    constexpr u32 kNeighbours = (kAlong ? kPartials : kUnits) / kPack;
    share_out<kUnits * kPartials / kPack>([&](u32 item) {
      const u32 near = item % kNeighbours * kPack;
      const u32 unit = kAlong ? item / kNeighbours : near;
      const u32 first_class = kAlong ? near : item / kNeighbours;
      if (first + unit < kAllUnits) {
        const Pack<Partial, kPack> reduced = reduce_any_class(first + unit, first_class);
        TOPOS_UNROLL
        for (int element = 0; element < kPack; ++element) {
          shared_.partials[unit + (kAlong ? 0 : element)][first_class + (kAlong ? element : 0)] =
              reduced[element];
        }
      }
    });
  }

  /// Reduces the first `kCount` partial results of each unit, in place.
  template <u32 kCount>
  TOPOS_FN void reduce_partials(Index first) const {
    constexpr u32 kClasses = parts(kCount, kRadix);
    simt::barrier();
    share_out<kUnits * kClasses>([&](u32 item) {
      const u32 unit = item / kClasses;
      if (first + unit < kAllUnits) {
        Partial* partials = shared_.partials[unit] + item % kClasses;
        const Partial reduced = reduce_tree<Combine, kCount / kClasses>([&](int term) {
          Partial partial = partials[term * kClasses];
          // A count that the compiler knows spares each merge its division.
          if constexpr (Combine::kCounts && Config::kIsFirst && kLength % Config::kSpan == 0) {
            partial.count = Config::kSpan / kCount;
          }
          return partial;
        });
        if constexpr (kClasses == 1) {
          write(first + unit, reduced);
        } else {
          *partials = reduced;
        }
      }
    });
    if constexpr (kClasses > 1) {
      reduce_partials<kClasses>(first);
    }
  }

  const Memory& memory_;
  const CopyOperands& operands_;
  Shared& shared_;
};

/// The first pass reads `Config::Load`, and a later one the partial results in `operands.from`.
template <class Config>
TOPOS_FN void reduce(const Memory& memory, const CopyOperands& operands) {
  Reduction<Config>(memory, operands).run();
}

}  // namespace topos::kernels
