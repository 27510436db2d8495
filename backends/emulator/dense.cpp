#include "backends/emulator/dense.hpp"

#include <algorithm>
#include <bit>
#include <type_traits>

#include "backends/gpu/driver/plugin.hpp"
#include "kernels/math/cast.hpp"

namespace topos::plugin {
namespace {

std::int64_t position_in(const abi::MatrixLayout& layout, std::int64_t matrix, std::int64_t row,
                         std::int64_t column) {
  const bool by_rows = layout.order == abi::Order::row_major;
  return matrix * layout.spacing + (by_rows ? row : column) * layout.leading +
         (by_rows ? column : row);
}

/// The elements of a product whose factors are `T`.
template <class T>
class Elements {
 public:
  using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;

  Elements(const abi::DenseShape& shape, const abi::DenseOperands& operands)
      : shape_(shape), operands_(operands) {}

  Sum left(std::int64_t position) const { return read(operands_.left, position); }
  Sum right(std::int64_t position) const { return read(operands_.right, position); }

  void write(std::int64_t position, Sum sum) const {
    if (shape_.result == shape_.factors) {
      static_cast<T*>(operands_.result)[position] = math::cast<T>(sum);
    } else {
      static_cast<Sum*>(operands_.result)[position] = sum;
    }
  }

 private:
  Sum read(const void* factor, std::int64_t position) const {
    const Sum value = math::cast<Sum>(static_cast<const T*>(factor)[position]);
    if constexpr (std::is_same_v<T, float>) {
      constexpr std::uint32_t kTf32Bits = 0xffffe000;
      if (shape_.tf32) {
        return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & kTf32Bits);
      }
    }
    return value;
  }

  const abi::DenseShape& shape_;
  const abi::DenseOperands& operands_;
};

template <class T>
void run_gemm(const abi::GemmShape& shape, const Elements<T>& elements) {
  for (std::int64_t line = 0; line < std::int64_t{shape.batch} * shape.rows; ++line) {
    const std::int64_t matrix = line / shape.rows;
    for (std::int64_t column = 0; column < shape.columns; ++column) {
      typename Elements<T>::Sum sum = 0;
      for (std::int64_t term = shape.depth - 1; term >= 0; --term) {
        sum += elements.left(position_in(shape.left, matrix, line % shape.rows, term)) *
               elements.right(position_in(shape.right, matrix, term, column));
      }
      elements.write(line * shape.columns + column, sum);
    }
  }
}

template <class T>
void run_convolution(const abi::ConvolutionShape& shape, const Elements<T>& elements) {
  const auto& [batch, channels, filters, height, width] = shape;
  const std::int64_t taps = std::int64_t{height.taps} * width.taps;
  const std::int64_t outputs = batch * height.positions() * width.positions() * filters;
  const auto coordinate = [](const abi::ConvolutionAxis& axis, std::int64_t at, std::int64_t tap) {
    return at % axis.positions() * axis.stride + tap * axis.dilation - axis.padding;
  };
  for (std::int64_t output = 0; output < outputs; ++output) {
    const std::int64_t pixel = output / filters;
    const std::int64_t line = pixel / width.positions();
    typename Elements<T>::Sum sum = 0;
    for (std::int64_t tap = taps - 1; tap >= 0; --tap) {
      const std::int64_t y = coordinate(height, line, tap / width.taps);
      const std::int64_t x = coordinate(width, pixel, tap % width.taps);
      const bool is_inside = y >= 0 && y < height.length && x >= 0 && x < width.length;
      const std::int64_t source =
          (line / height.positions() * height.length + y) * width.length + x;
      for (std::int64_t channel = channels - 1; channel >= 0; --channel) {
        sum += (is_inside ? elements.left(source * channels + channel) : 0) *
               elements.right((output % filters * taps + tap) * channels + channel);
      }
    }
    elements.write(output, sum);
  }
}

template <class T>
void run_dense_as(const abi::DenseShape& shape, const abi::DenseOperands& operands) {
  if (shape.kind == abi::DenseKind::gemm) {
    run_gemm(shape.gemm, Elements<T>(shape, operands));
  } else {
    run_convolution(shape.convolution, Elements<T>(shape, operands));
  }
}

bool holds_matrices(const abi::MatrixLayout& layout, std::int64_t rows, std::int64_t columns) {
  return std::min(rows, columns) > 0 && layout.spacing >= 0 &&
         layout.leading >= (layout.order == abi::Order::row_major ? columns : rows);
}

bool has_windows(const abi::ConvolutionAxis& axis) {
  return std::min({axis.length, axis.taps, axis.stride, axis.dilation}) > 0 && axis.padding >= 0 &&
         (axis.taps - 1) * std::int64_t{axis.dilation} <
             axis.length + std::int64_t{2} * axis.padding;
}

}  // namespace

DenseBytes bytes_of(const abi::DenseShape& shape) {
  const auto bytes = [&](std::int64_t left, std::int64_t right, std::int64_t result) {
    return DenseBytes{static_cast<std::size_t>(left * size_of(shape.factors)),
                      static_cast<std::size_t>(right * size_of(shape.factors)),
                      static_cast<std::size_t>(result * size_of(shape.result))};
  };
  if (shape.kind == abi::DenseKind::gemm) {
    const auto& [batch, rows, depth, columns, left, right] = shape.gemm;
    return bytes(position_in(left, batch - 1, rows - 1, depth - 1) + 1,
                 position_in(right, batch - 1, depth - 1, columns - 1) + 1,
                 std::int64_t{batch} * rows * columns);
  }
  const auto& [batch, channels, filters, height, width] = shape.convolution;
  return bytes(std::int64_t{batch} * height.length * width.length * channels,
               std::int64_t{filters} * height.taps * width.taps * channels,
               batch * height.positions() * width.positions() * filters);
}

void check_dense(const abi::DenseShape& shape) {
  const bool is_gemm = shape.kind == abi::DenseKind::gemm;
  const bool may_widen = is_gemm && size_of(shape.factors) < size_of(abi::Scalar::f32);
  if (shape.result != shape.factors && !(may_widen && shape.result == abi::Scalar::f32)) {
    fail<Unsupported>("no dense product gives this type from that of its factors");
  }
  const abi::GemmShape& gemm = shape.gemm;
  const auto& [batch, channels, filters, height, width] = shape.convolution;
  if (is_gemm ? gemm.batch <= 0 || !holds_matrices(gemm.left, gemm.rows, gemm.depth) ||
                    !holds_matrices(gemm.right, gemm.depth, gemm.columns)
              : std::min({batch, channels, filters}) <= 0 || !has_windows(height) ||
                    !has_windows(width)) {
    fail("a dense product has an empty extent, or rows that overlap");
  }
}

void multiply(const abi::DenseShape& shape, const abi::DenseOperands& operands) {
  switch (shape.factors) {
    case abi::Scalar::f16:
      return run_dense_as<math::f16>(shape, operands);
    case abi::Scalar::bf16:
      return run_dense_as<math::bf16>(shape, operands);
    case abi::Scalar::f32:
      return run_dense_as<float>(shape, operands);
    case abi::Scalar::f64:
      return run_dense_as<double>(shape, operands);
  }
}

}  // namespace topos::plugin
