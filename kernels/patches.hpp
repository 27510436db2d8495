// Where the elements of a matrix lie in an image that may be padded.
//
// An element's position, and its coordinate on each padded axis, are each the sum of a part from
// its row and a part from its column. So a kernel pays for the divisions once a row and once a
// column, and then for additions alone.

#pragma once

#include "kernels/expression.hpp"

namespace topos::kernels {

template <i64 kOffset, class... Axes>
struct Walk {
  template <class Index>
  TOPOS_FN static Index at(Index index) {
    return position_at<Index, kOffset, Axes...>(index);
  }
};

template <class RowWalk, class ColumnWalk>
struct Split {
  using Rows = RowWalk;
  using Columns = ColumnWalk;
};

/// An element is padding unless this coordinate is from 0 up to `Length`.
template <class Coordinate, i64 Length>
struct Bound : Coordinate {
  static constexpr i64 kLength = Length;
};

template <class Index, class Position, class... Bounds>
struct Patches {
  static constexpr bool kIsPadded = sizeof...(Bounds) > 0;

  /// The position, and then the coordinates.
  using Place = Pack<Index, 1 + sizeof...(Bounds)>;

  TOPOS_FN static Place row(Index index) {
    return {{Position::Rows::at(index), Bounds::Rows::at(index)...}};
  }

  TOPOS_FN static Place column(Index index) {
    return {{Position::Columns::at(index), Bounds::Columns::at(index)...}};
  }

  /// A coordinate before the start wraps, and so fails the same comparison as one past the end.
  TOPOS_FN static bool is_inside([[maybe_unused]] const Place& place) {
    [[maybe_unused]] int axis = 0;
    return ((place[++axis] < static_cast<Index>(Bounds::kLength)) && ...);
  }
};

/// The value of the padding that `Matrix::Layout` has, if it has any.
template <class T, class Matrix>
TOPOS_FN T fill_of(const Memory& memory) {
  if constexpr (Matrix::Layout::kIsPadded) {
    return value_at(typename Matrix::Fill(memory), 0U);
  } else {
    return T{};
  }
}

}  // namespace topos::kernels
