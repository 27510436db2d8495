#include "backends/cpu/reference/equations.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/tensor/dispatch.hpp"
#include "core/tensor/order.hpp"
#include "kernels/math/moments.hpp"

// Without the instruction, each fused multiply-add is a call into libm: the same bits, ten times
// slower. The loader would pick a clone before ThreadSanitizer has started.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define TOPOS_WITH_FMA __attribute__((target_clones("fma", "default")))
#else
#define TOPOS_WITH_FMA
#endif

namespace topos::detail::reference {
namespace {

/// sums[i] = weight * terms[i] + sums[i], with one rounding.
TOPOS_WITH_FMA void accumulate(float* sums, float weight, const float* terms, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] = std::fma(weight, terms[i], sums[i]);
}

TOPOS_WITH_FMA void accumulate(double* sums, double weight, const double* terms,
                               std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] = std::fma(weight, terms[i], sums[i]);
}

template <std::unsigned_integral T>
void accumulate(T* sums, T weight, const T* terms, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += weight * terms[i];
}

/// `width` dot products of `length` terms, side by side: out[i] sums weights[k] * row(k)[i].
template <class T, class Row>
void dot(const T* weights, std::int64_t length, Row row, std::int64_t width, T* out) {
  std::fill_n(out, width, T{0});
  std::vector<T> chunk(width);
  for (std::int64_t start = 0; start < length; start += kDotChunk) {
    std::ranges::fill(chunk, T{0});
    for (std::int64_t k = start; k < std::min(start + kDotChunk, length); ++k) {
      accumulate(chunk.data(), weights[k], row(k), width);
    }
    for (std::int64_t i = 0; i < width; ++i) out[i] = start == 0 ? chunk[i] : out[i] + chunk[i];
  }
}

/// Reduces `count` elements of `size` bytes in place, and leaves the result in the first.
void reduce_in_halves(Loop combine, std::byte* elements, std::size_t size, std::int64_t count) {
  while (count > 1) {
    std::int64_t blocks = 0;
    for (std::int64_t start = 0; start < count; start += kReduceBlock) {
      std::byte* block = elements + start * size;
      std::int64_t length = std::min(kReduceBlock, count - start);
      for (std::int64_t half = kReduceBlock / 2; half > 0; half /= 2) {
        if (length <= half) continue;
        combine(block, {block, block + half * size}, length - half);
        length = half;
      }
      std::memmove(elements + blocks++ * size, block, size);
    }
    count = blocks;
  }
}

/// A reduction's operand with the reduced axes moved last, so that each result has one line.
struct Lines {
  Lines(const Reduction& reduction, const Array& operand)
      : elements(operand.shape.elements() * size_of(operand.dtype)) {
    const Strides strides = Strides::row_major(operand.shape);
    std::vector<std::int64_t> lengths;
    Strides view;
    for (const bool reduced : {false, true}) {
      for (int axis = 0; axis < operand.shape.rank(); ++axis) {
        if (std::ranges::binary_search(reduction.axes, axis) != reduced) continue;
        lengths.push_back(operand.shape[axis]);
        view.strides.push_back(strides.strides[axis]);
        (reduced ? length : count) *= operand.shape[axis];
      }
    }
    copy_view(operand.data, operand.dtype, lengths, view, elements.data());
  }

  HostBuffer elements;
  std::int64_t count = 1, length = 1;
};

template <class T>
void moments_of(Lines& lines, bool stays_shrunk, T* out) {
  using Part = math::Moments<T>;
  const Loop merge = [](void* merged, const LoopOperands& in, std::int64_t count) {
    const auto* first = static_cast<const Part*>(in[0]);
    std::transform(first, first + count, static_cast<const Part*>(in[1]),
                   static_cast<Part*>(merged),
                   [](const Part& a, const Part& b) { return math::merge(a, b); });
  };
  std::vector<Part> parts(lines.length);
  for (std::int64_t line = 0; line < lines.count; ++line) {
    const T* elements = lines.elements.data<T>() + line * lines.length;
    std::transform(elements, elements + lines.length, parts.begin(),
                   [](T x) { return Part::of(x); });
    reduce_in_halves(merge, reinterpret_cast<std::byte*>(parts.data()), sizeof(Part), lines.length);
    out[line] = parts[0].mean;
    out[lines.count + line] = parts[0].variance(stays_shrunk);
  }
}

/// Writes a [rows, columns] matrix as [columns, rows].
void transpose(const void* matrix, DType dtype, std::int64_t rows, std::int64_t columns,
               void* out) {
  copy_view(matrix, dtype, {columns, rows}, {{1, columns}}, out);
}

/// S D, for the sparse S.
void sum_rows(const Pattern& pattern, const void* values, const Array& dense, void* out) {
  const std::int64_t records = dense.shape[1];
  dispatch_accumulator(dense.dtype, [&]<class T>(T) {
    for (std::int64_t row = 0; row < pattern.height(); ++row) {
      const std::int64_t first = pattern.offsets()[row];
      const auto input = [&](std::int64_t k) {
        return static_cast<const T*>(dense.data) + pattern.columns()[first + k] * records;
      };
      dot(static_cast<const T*>(values) + first, pattern.offsets()[row + 1] - first, input, records,
          static_cast<T*>(out) + row * records);
    }
  });
}

}  // namespace

void copy_view(const void* operand, DType dtype, const Shape& shape, const Strides& view,
               void* out) {
  if (shape.elements() == 0) return;
  const std::int64_t length = shape.rank() == 0 ? 1 : shape[-1];
  const std::int64_t stride = shape.rank() == 0 ? 0 : view.strides.back();
  dispatch_width(size_of(dtype), [&]<class Word>(Word) {
    for (std::int64_t row = 0; row < shape.elements() / length; ++row) {
      std::int64_t start = view.offset;
      std::int64_t rest = row;
      for (int axis = shape.rank() - 2; axis >= 0; --axis) {
        start += rest % shape[axis] * view.strides[axis];
        rest /= shape[axis];
      }
      for (std::int64_t i = 0; i < length; ++i) {
        static_cast<Word*>(out)[row * length + i] =
            static_cast<const Word*>(operand)[start + i * stride];
      }
    }
  });
}

void reduce(const Reduction& reduction, const Array& operand, void* out) {
  Lines lines(reduction, operand);
  const std::size_t size = size_of(operand.dtype);
  const Loop combine = scalar_loop(reduction.combine->name, operand.dtype, operand.dtype);
  for (std::int64_t line = 0; line < lines.count; ++line) {
    std::byte* elements = lines.elements.data() + line * lines.length * size;
    reduce_in_halves(combine, elements, size, lines.length);
    std::memcpy(static_cast<std::byte*>(out) + line * size, elements, size);
  }
}

void moments(const Reduction& reduction, bool stays_shrunk, const Array& operand, void* out) {
  Lines lines(reduction, operand);
  if (operand.dtype == DType::f32) return moments_of(lines, stays_shrunk, static_cast<float*>(out));
  moments_of(lines, stays_shrunk, static_cast<double*>(out));
}

void matmul(const Array& left, const Array& right, void* out) {
  const std::int64_t rows = left.shape[1];
  const std::int64_t depth = left.shape[2];
  const std::int64_t columns = right.shape[2];
  dispatch_accumulator(left.dtype, [&]<class T>(T) {
    for (std::int64_t row = 0; row < left.shape[0] * rows; ++row) {
      const T* matrix = static_cast<const T*>(right.data) + row / rows * depth * columns;
      dot(
          static_cast<const T*>(left.data) + row * depth, depth,
          [&](std::int64_t k) { return matrix + k * columns; }, columns,
          static_cast<T*>(out) + row * columns);
    }
  });
}

void sampled_matmul(const Pattern& pattern, const Array& left, const Array& right, void* out) {
  const std::int64_t depth = left.shape[1];
  dispatch_accumulator(left.dtype, [&]<class T>(T) {
    for (std::int64_t row = 0; row < pattern.height(); ++row) {
      for (auto entry = pattern.offsets()[row]; entry < pattern.offsets()[row + 1]; ++entry) {
        const T* a = static_cast<const T*>(left.data) + row * depth;
        const T* b = static_cast<const T*>(right.data) + pattern.columns()[entry] * depth;
        std::array<T, kSampledChains> chains{};
        for (std::int64_t k = 0; k < depth || k % kSampledChains != 0; ++k) {
          const T term = k < depth ? b[k] : T{};
          accumulate(&chains[k % kSampledChains], k < depth ? a[k] : T{}, &term, 1);
        }
        for (int half = kSampledChains / 2; half > 0; half /= 2) {
          for (int chain = 0; chain < half; ++chain) chains[chain] += chains[chain + half];
        }
        static_cast<T*>(out)[entry] = chains[0];
      }
    }
  });
}

void sparse_matmul(SparseSide side, bool is_transposed, const Pattern& pattern, const void* values,
                   const Array& dense, void* out) {
  if (is_transposed == (side == SparseSide::left)) {
    // Each output sums a column, whose order a stable transposition keeps.
    const Transposed by_column = transposed(pattern);
    return sparse_matmul(side, !is_transposed, *by_column.pattern,
                         by_column.reorder(values, dense.dtype)->data(), dense, out);
  }
  if (side == SparseSide::left) return sum_rows(pattern, values, dense, out);
  // D S' is the transpose of S D'.
  const std::int64_t records = dense.shape[0];
  const Shape shape{pattern.width(), records};
  HostBuffer factor(shape.elements() * size_of(dense.dtype));
  HostBuffer product(pattern.height() * records * size_of(dense.dtype));
  transpose(dense.data, dense.dtype, records, pattern.width(), factor.data());
  sum_rows(pattern, values, {dense.dtype, shape, factor.data()}, product.data());
  transpose(product.data(), dense.dtype, pattern.height(), records, out);
}

}  // namespace topos::detail::reference
