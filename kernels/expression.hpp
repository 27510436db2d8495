// The loads that generated expressions are made of.
//
// An expression is a struct with a `Type`, a constructor from something that has `source(load)`,
// and a call operator that gives the values at `N` neighbouring indices, the first a multiple of
// `N`. Its second argument is the step's own results there, or `Width<N>` if it takes none.

#pragma once

#include "kernels/common.hpp"
#include "kernels/math/functions.hpp"

namespace topos::kernels {

template <int N>
struct Width {};

template <i64 Length, i64 Stride>
struct Axis {
  static constexpr i64 kLength = Length;
  static constexpr i64 kStride = Stride;
};

/// Reads `index` as row-major coordinates, and sums each times its stride. `Index` is unsigned,
/// which divides faster; a negative stride wraps, and the whole position wraps back.
template <class Index, class Outermost, class... Inner>
TOPOS_FN Index position_of(Index index) {
  constexpr auto kStride = static_cast<Index>(Outermost::kStride);
  if constexpr (sizeof...(Inner) == 0) {
    return index * kStride;
  } else {
    constexpr auto kInner = static_cast<Index>((Inner::kLength * ...));
    return index / kInner * kStride + position_of<Index, Inner...>(index % kInner);
  }
}

/// Whether a run of `N` indices stays on the innermost axis and moves `kStep` elements at a time,
/// starting, if it moves at all, from a multiple of `N`.
template <int N, int kStep, class Outermost, class... Inner>
TOPOS_FN constexpr bool runs_evenly(bool is_only_axis = true) {
  if constexpr (sizeof...(Inner) == 0) {
    return Outermost::kStride == kStep && (is_only_axis || Outermost::kLength % N == 0);
  } else {
    return (kStep == 0 || Outermost::kStride % N == 0) && runs_evenly<N, kStep, Inner...>(false);
  }
}

/// A load whose position depends on the index.
template <class T, class Index, i64 kOffset, class... Axes>
class Strided {
 public:
  TOPOS_FN explicit Strided(const void* source) : data_(static_cast<const T*>(source)) {}

  template <int N>
  TOPOS_FN Pack<T, N> operator()(Index index, Width<N> /*width*/) const {
    if constexpr (kOffset % N == 0 && runs_evenly<N, 1, Axes...>()) {
      return read_pack<N>(address(index));
    } else if constexpr (runs_evenly<N, 0, Axes...>()) {
      return repeated<N>(*address(index));
    } else {
      Pack<T, N> pack;
      TOPOS_UNROLL
      for (int element = 0; element < N; ++element) {
        pack[element] = *address(index + element);
      }
      return pack;
    }
  }

 private:
  TOPOS_FN const T* address(Index index) const {
    return data_ + (static_cast<Index>(kOffset) + position_of<Index, Axes...>(index));
  }

  const T* data_;
};

/// A load that reads one element at every index. It does so once.
template <class T, i64 kOffset>
class Uniform {
 public:
  TOPOS_FN explicit Uniform(const void* source) : value_(static_cast<const T*>(source)[kOffset]) {}

  template <class Index, int N>
  TOPOS_FN Pack<T, N> operator()(Index /*index*/, Width<N> /*width*/) const {
    return repeated<N>(value_);
  }

 private:
  T value_;
};

/// The position that an access gives at `index`.
template <class Index, i64 kOffset, class... Axes>
TOPOS_FN Index position_at(Index index) {
  if constexpr (sizeof...(Axes) == 0) {
    return kOffset;
  } else {
    return static_cast<Index>(kOffset) + position_of<Index, Axes...>(index);
  }
}

/// A value that is read at positions which the expression computes.
template <class T>
class Table {
 public:
  TOPOS_FN explicit Table(const void* source) : data_(static_cast<const T*>(source)) {}

  template <class Index>
  TOPOS_FN T operator()(Index position) const {
    return data_[position];
  }

 private:
  const T* data_;
};

template <class Expression, class Index>
TOPOS_FN typename Expression::Type value_at(const Expression& expression, Index index) {
  return expression(index, Width<1>{})[0];
}

template <class Expression, class Index, class T>
TOPOS_FN typename Expression::Type value_at(const Expression& expression, Index index, T result) {
  return expression(index, Pack<T, 1>{{result}})[0];
}

/// A step's result behind its epilogue.
template <class Config>
class Result {
 public:
  using Index = typename Config::Index;

  TOPOS_FN Result(const Memory& memory, Reference result)
      : epilogue_(memory), data_(memory.at<typename Config::Epilogue::Type>(result)) {}

  template <class T, int N>
  TOPOS_FN void write(Index index, const Pack<T, N>& values) const {
    write_pack(data_ + index, epilogue_(index, values));
  }

  TOPOS_FN void write(Index index, typename Config::T value) const {
    data_[index] = value_at(epilogue_, index, value);
  }

 private:
  typename Config::Epilogue epilogue_;
  typename Config::Epilogue::Type* data_;
};

}  // namespace topos::kernels
