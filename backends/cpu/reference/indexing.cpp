// The equations that join, pick and reorder elements.

#include <algorithm>
#include <numeric>

#include "backends/cpu/reference/equations.hpp"
#include "core/tensor/axes.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::detail::reference {
namespace {

void copy_elements(const Array& from, std::int64_t first, std::int64_t count, void* out,
                   std::int64_t place) {
  const std::size_t size = size_of(from.dtype);
  std::copy_n(from.as<std::byte>() + first * size, count * size,
              static_cast<std::byte*>(out) + place * size);
}

}  // namespace

void gather(const Array& table, const Array& indices, int axis, void* out) {
  const AroundAxis result(indices.shape, axis);
  for (std::int64_t i = 0; i < indices.shape.elements(); ++i) {
    const std::int64_t outer = i / result.inner / result.length;
    const std::int64_t row = outer * table.shape[axis] + indices.as<std::int64_t>()[i];
    copy_elements(table, row * result.inner + i % result.inner, 1, out, i);
  }
}

void concatenate(std::span<const Array> pieces, int axis, void* out) {
  std::int64_t place = 0;
  for (std::int64_t row = 0; row < AroundAxis(pieces[0].shape, axis).outer; ++row) {
    for (const Array& piece : pieces) {
      const AroundAxis around(piece.shape, axis);
      const std::int64_t width = around.length * around.inner;
      copy_elements(piece, row * width, width, out, place);
      place += width;
    }
  }
}

void pad(const Array& operand, const Array& fill, const Borders& borders, const Shape& shape,
         void* out) {
  copy_view(fill.data, fill.dtype, shape, {std::vector<std::int64_t>(shape.rank())}, out);
  const Strides padded = Strides::row_major(shape);
  const std::int64_t length = operand.shape[-1];
  for (std::int64_t first = 0; first < operand.shape.elements(); first += length) {
    std::int64_t place = 0;
    std::int64_t rest = first;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      place += (borders.padding[axis].before + rest % operand.shape[axis]) * padded.strides[axis];
      rest /= operand.shape[axis];
    }
    copy_elements(operand, first, length, out, place);
  }
}

void running_sum(const Array& operand, void* out) {
  const AroundAxis around(operand.shape, 1);
  dispatch_accumulator(operand.dtype, [&]<class T>(T) {
    auto* sums = static_cast<T*>(out);
    for (std::int64_t i = 0; i < operand.shape.elements(); ++i) {
      const bool first = i / around.inner % around.length == 0;
      sums[i] = first ? operand.as<T>()[i] : sums[i - around.inner] + operand.as<T>()[i];
    }
  });
}

void argsort(const Array& keys, std::int64_t* out) {
  const std::int64_t length = keys.shape[1];
  dispatch_width(size_of(keys.dtype), [&]<class Key>(Key) {
    for (std::int64_t first = 0; first < keys.shape.elements(); first += length) {
      const std::span row(out + first, length);
      std::iota(row.begin(), row.end(), 0);
      std::ranges::stable_sort(row, {}, [&](std::int64_t i) { return keys.as<Key>()[first + i]; });
    }
  });
}

void scatter(Write write, const Array& base, const Array& indices, const Array& updates,
             void* out) {
  const AroundAxis around(base.shape, 1);
  const std::int64_t count = indices.shape[0];
  copy_elements(base, 0, base.shape.elements(), out, 0);
  for (std::int64_t i = 0; i < updates.shape.elements(); ++i) {
    const std::int64_t index = indices.as<std::int64_t>()[i / around.inner % count];
    if (index == around.length) continue;
    const std::int64_t place =
        (i / around.inner / count * around.length + index) * around.inner + i % around.inner;
    if (write == Write::replace) {
      copy_elements(updates, i, 1, out, place);
    } else {
      dispatch_accumulator(base.dtype,
                           [&]<class T>(T) { static_cast<T*>(out)[place] += updates.as<T>()[i]; });
    }
  }
}

void fold(const Array& windows, const Folding& folding, const Shape& shape, void* out) {
  const std::int64_t inner = AroundAxis(shape, folding.axis).inner;
  const std::int64_t count = windows.shape[folding.axis];
  const std::int64_t taps = windows.shape[-1];
  dispatch_accumulator(windows.dtype, [&]<class T>(T) {
    auto* sums = static_cast<T*>(out);
    std::fill_n(sums, shape.elements(), T{});
    for (std::int64_t i = 0; i < windows.shape.elements(); ++i) {
      const std::int64_t line = i / taps / inner;
      const std::int64_t position =
          line % count * folding.slide.stride + i % taps * folding.slide.dilation;
      sums[(line / count * folding.length + position) * inner + i / taps % inner] +=
          windows.as<T>()[i];
    }
  });
}

}  // namespace topos::detail::reference
