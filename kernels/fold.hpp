// Folds: each output adds the terms of the windows that cover it.
//
// A thread takes `kPack` neighbouring outputs and gathers their terms, window by window in
// ascending order, with the sums of one axis nested in those of the axis before it. Each term is
// read once, so memory bandwidth is the bound.

#pragma once

#include "kernels/map.hpp"

namespace topos::kernels {

/// The paces are what one step along the axis adds to an output's index, and to a term's.
template <i64 Length, i64 Windows, i64 Taps, i64 Stride, i64 Dilation, i64 OutputPace,
          i64 WindowPace, i64 TapPace>
struct FoldedAxis {
  static constexpr i64 kSpan = (Taps - 1) * Dilation + 1;
  /// The search for the windows that cover a position tries taps or windows, whichever are fewer.
  static constexpr bool kTriesTaps = Taps < parts(kSpan, Stride);
  static constexpr i64 kTries = kTriesTaps ? Taps : parts(kSpan, Stride);

  /// Whether the try finds a window that covers `output`. It adds the window's part to `term`.
  template <class Index>
  TOPOS_FN static bool find(Index output, Index attempt, Index& term) {
    const Index position = output / Index{OutputPace} % Index{Length};
    const Index back = Index{kTries - 1} - attempt;
    const Index offset =
        kTriesTaps ? back * Index{Dilation} : back * Index{Stride} + position % Index{Stride};
    const Index window = (position - offset) / Index{Stride};
    const Index tap = offset / Index{Dilation};
    term += window * Index{WindowPace} + tap * Index{TapPace};
    return offset <= position && window < Index{Windows} && tap < Index{Taps} &&
           window * Index{Stride} + tap * Index{Dilation} == position;
  }
};

template <class... Axes>
struct FoldedAxes {};

/// A try that misses reads the first term, so that no branch holds up the next load. It then adds
/// +0, which changes no sum that starts from +0.
template <class Config, class Terms, class Index>
TOPOS_FN auto sum_windows(const Terms& terms, Index /*output*/, Index term, bool is_found,
                          FoldedAxes<> /*none*/) {
  auto values = terms(is_found ? term : 0, Width<Config::kPack>{});
  TOPOS_UNROLL
  for (int element = 0; element < Config::kPack; ++element) {
    values[element] = is_found ? values[element] : 0;
  }
  return values;
}

template <class Config, class Terms, class Index, class Axis, class... Inner>
TOPOS_FN auto sum_windows(const Terms& terms, Index output, Index term, bool is_found,
                          FoldedAxes<Axis, Inner...> /*axes*/) {
  constexpr i64 kWithin = (Inner::kTries * ... * 1);
  [[maybe_unused]] constexpr int kCopies =
      kWithin < Config::kUnrolled ? lesser<i64>(Axis::kTries, Config::kUnrolled / kWithin) : 1;
  Pack<typename Terms::Type, Config::kPack> sums = {};
  TOPOS_UNROLL_BY(kCopies)
  for (Index attempt = 0; attempt < Axis::kTries; ++attempt) {
    Index inner_term = term;
    const bool covers = Axis::find(output, attempt, inner_term);
    sums = add_packs(sums, sum_windows<Config>(terms, output, inner_term, is_found && covers,
                                               FoldedAxes<Inner...>{}));
  }
  return sums;
}

template <class Config>
TOPOS_FN void fold_windows(const Memory& memory, const DenseOperands& operands) {
  using Index = typename Config::Index;
  const typename Config::Terms terms(memory);
  auto* result = memory.at<typename Config::Terms::Type>(operands.result);
  for_each_pack<Config>([&](Index output, Width<Config::kPack> /*width*/) {
    const Index first =
        output / Config::kOutputsEach * Config::kTermsEach + output % Config::kInner;
    write_pack(result + output,
               sum_windows<Config>(terms, output, first, true, typename Config::Axes{}));
  });
}

}  // namespace topos::kernels
