// Pools: each output reduces the `kTaps` elements of one window of an image.
//
// A thread takes `kPack` neighbouring outputs, whose taps it reads `kRun` at a time in one access,
// and computes the image's expression as it loads. Overlapping windows meet in the cache, so memory
// bandwidth is the bound. The taps are combined on the reference's tree, depth first.

#pragma once

#include "kernels/combine.hpp"
#include "kernels/map.hpp"
#include "kernels/patches.hpp"

namespace topos::kernels {

template <class Config>
class Windows {
  using T = typename Config::T;
  using Index = typename Config::Index;
  using Layout = typename Config::Layout;
  using Place = typename Layout::Place;
  using Values = Pack<T, Config::kPack>;

  static constexpr int kRun = Config::kRun;

 public:
  TOPOS_FN explicit Windows(const Memory& memory)
      : image_(memory), fill_(fill_of<T, Config>(memory)) {}

  /// Reduces the taps that equal `first` modulo `kStride`. The last halving joins the even ones
  /// among them to the odd ones.
  template <int kStride = 1>
  TOPOS_FN Values reduce(const Place& window, int first = 0) const {
    if constexpr (kStride >= Config::kTaps) {
      return read(window, first);
    } else {
      [[maybe_unused]] constexpr int kCopies = Config::kTaps <= kStride * Config::kUnrolled ? 2 : 1;
      Values total = {};
      TOPOS_UNROLL_BY(kCopies)
      for (int half = 0; half < 2; ++half) {
        if (const int tap = first + half * kStride; half == 0 || tap < Config::kTaps) {
          const Values values = reduce<2 * kStride>(window, tap);
          total = half == 0 ? values : Elementwise<typename Config::Combine>::apply(total, values);
        }
      }
      return total;
    }
  }

 private:
  /// Padding reads the image's start instead, so that no branch holds up the next load. The taps of
  /// a run repeat one load, which the compiler makes once.
  TOPOS_FN Values read(const Place& window, int tap) const {
    const Place place = add_packs(window, Layout::column(tap / kRun * kRun));
    const bool is_inside = Layout::is_inside(place);
    const auto runs = image_(is_inside ? place[0] : 0, Width<Config::kPack * kRun>{});
    Values values;
    TOPOS_UNROLL
    for (int element = 0; element < Config::kPack; ++element) {
      values[element] = is_inside ? runs[element * kRun + tap % kRun] : fill_;
    }
    return values;
  }

  typename Config::Image image_;
  T fill_;
};

template <class Config>
TOPOS_FN void reduce_window(const Memory& memory, const DenseOperands& operands) {
  const Windows<Config> windows(memory);
  const Result<Config> result(memory, operands.result);
  for_each_pack<Config>([&](typename Config::Index output, Width<Config::kPack> /*width*/) {
    result.write(output, windows.reduce(Config::Layout::row(output)));
  });
}

}  // namespace topos::kernels
