// The kernels that write an expression into part of their result. As in a map, a thread takes
// `kPack` neighbours, which never straddle a row, and memory bandwidth is the bound.

#pragma once

#include "kernels/map.hpp"

namespace topos::kernels {

/// One piece of a concatenation: rows of `kWidth`, written `kStride` apart.
template <class Config>
TOPOS_FN void place_rows(const Memory& memory, const DenseOperands& operands) {
  const typename Config::Value value(memory);
  auto* result = memory.at<typename Config::Value::Type>(operands.result);
  for_each_pack<Config>([&](auto index, auto width) {
    write_pack(result + (index / Config::kWidth * Config::kStride + index % Config::kWidth),
               value(index, width));
  });
}

template <i64 Before, i64 Length, i64 Padded>
struct PaddedAxis {
  static constexpr i64 kBefore = Before, kLength = Length, kPadded = Padded;
};

/// The axes of a padded tensor, innermost first.
template <class Index, class... Axes>
struct Borders {
  /// Whether `index` is inside the padding, and if so the operand's index there.
  TOPOS_FN static bool locate(Index index, Index& source) {
    bool inside = true;
    Index span = 1;
    source = 0;
    const auto along = [&]<class Axis>(Axis) {
      // A coordinate before the start wraps, and so fails the same comparison.
      const Index coordinate =
          index % static_cast<Index>(Axis::kPadded) - static_cast<Index>(Axis::kBefore);
      inside = inside && coordinate < static_cast<Index>(Axis::kLength);
      source += coordinate * span;
      span *= static_cast<Index>(Axis::kLength);
      index /= static_cast<Index>(Axis::kPadded);
    };
    (along(Axes{}), ...);
    return inside;
  }
};

template <class Config>
TOPOS_FN void pad(const Memory& memory, const DenseOperands& operands) {
  using Index = typename Config::Index;
  const typename Config::Value value(memory);
  const auto fill = value_at(typename Config::Fill(memory), Index{0});
  auto* result = memory.at<typename Config::Value::Type>(operands.result);
  for_each_pack<Config>([&]<int N>(Index index, Width<N> width) {
    Index source;
    if (Config::Frame::locate(index, source)) {
      write_pack(result + index, value(source, width));
    } else {
      write_pack(result + index, repeated<N>(fill));
    }
  });
}

}  // namespace topos::kernels
