#include "core/ops/products.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/ops/scaling.hpp"
#include "core/ops/support.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail {
namespace {

/// significand * 2^exponent, with a significand from 1 to 2 unless it is zero or not finite.
struct Unbounded {
  Tensor significand, exponent;

  static Unbounded of(const Tensor& x) {
    const Tensor power = exponent_of(x);
    return {ldexp(x, -power), cast(power, DType::i64)};
  }

  /// The significand of a subnormal is less than 1.
  static Unbounded roughly(const Tensor& x) {
    const auto [rest, power] = split_at_normal_exponent(x);
    return {rest, cast(power, DType::i64)};
  }

  Tensor rounded() const { return ldexp(significand, exponent); }

  Unbounded operator*(const Unbounded& other) const {
    const Tensor product = significand * other.significand;
    const Tensor carries = abs(product) >= 2;
    return {where(carries, product * 0.5, product),
            exponent + other.exponent + cast(carries, DType::i64)};
  }
};

/// `x` with its `axes` as one last axis.
Tensor as_lines(const Tensor& x, const Axes& axes) {
  Axes order = all_axes(x);
  std::ranges::stable_partition(order, [&](int a) { return !std::ranges::binary_search(axes, a); });
  std::vector<std::int64_t> lengths = reduced_shape(x.shape(), axes, false).lengths();
  lengths.push_back(x.shape().elements() / Shape(lengths).elements());
  return reshape(transpose(x, order), lengths);
}

Tensor lengthened(const Tensor& lines, std::int64_t length, int fill) {
  return pad_axis(lines, lines.rank() - 1, {0, length - lines.shape()[-1]}, fill);
}

/// For each element, the product of the others in its line.
Unbounded product_of_others(const Unbounded& lines) {
  const Shape& shape = lines.significand.shape();
  const std::int64_t length = shape[-1];
  if (length == 1) return {ones(shape, lines.significand.dtype()), zeros(shape, DType::i64)};
  const std::int64_t half = (length + 1) / 2;
  const auto half_from = [&](std::int64_t start) {
    const auto part = [&](const Tensor& whole, int neutral) {
      return lengthened(slice(whole, -1, start, std::min(start + half, length)), half, neutral);
    };
    return Unbounded{part(lines.significand, 1), part(lines.exponent, 0)};
  };
  const Unbounded first = half_from(0);
  const Unbounded second = half_from(half);
  const Unbounded other_pairs = product_of_others(first * second);
  const Unbounded for_first = other_pairs * second;
  const Unbounded for_second = other_pairs * first;
  const auto rejoined = [&](const Tensor& a, const Tensor& b) {
    return concatenate({a, slice(b, -1, 0, length - half)}, -1);
  };
  return {rejoined(for_first.significand, for_second.significand),
          rejoined(for_first.exponent, for_second.exponent)};
}

}  // namespace

// The first levels of reducing a block by halves multiply elements that lie evenly apart in it.
Tensor product_in_range(const Tensor& x, const Axes& axes) {
  constexpr std::int64_t kFactorsAtOnce = 64;
  // The cheap split leaves a subnormal small. So few are multiplied at first, and their products
  // are normal. A short line is rather split exactly, and done in one round.
  constexpr std::int64_t kFirstFactors = 4;
  Tensor lines = as_lines(detach(x), axes);
  const int last = lines.rank() - 1;
  const Shape outline = lines.shape();
  const bool is_short = outline[last] <= kFactorsAtOnce;
  std::int64_t most_factors = is_short ? kFactorsAtOnce : kFirstFactors;
  Tensor exponent = zeros(with_axis(outline, last, {}), DType::i64);
  const auto take_exponents = [&] {
    const Unbounded parts = is_short ? Unbounded::of(lines) : Unbounded::roughly(lines);
    exponent = exponent + sum(parts.exponent, {last});
    lines = parts.significand;
  };
  while (lines.shape()[last] > 1) {
    const std::int64_t length = lines.shape()[last];
    const auto whole = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
    std::int64_t block = std::min<std::int64_t>(whole, kReduceBlock);
    const std::int64_t blocks = (length + block - 1) / block;
    lines = lengthened(lines, blocks * block, 1);
    while (block > 1) {
      const std::int64_t factors = std::min(block, std::exchange(most_factors, kFactorsAtOnce));
      block /= factors;
      take_exponents();
      lines = bind(kReduce, Reduction{&kMultiply, {last + 1}},
                   {reshape(lines, with_axis(outline, last, {blocks, factors, block}))});
      lines = reshape(lines, with_axis(outline, last, {blocks * block}));
    }
  }
  return ldexp(reshape(lines, exponent.shape()), exponent);
}

Tensor product_tangent(const Tensor& x, const Tensor& dx, const Axes& axes) {
  const Tensor slopes = product_of_others(Unbounded::of(as_lines(x, axes))).rounded();
  return sum(strong_multiply(as_lines(dx, axes), slopes), {-1});
}

}  // namespace topos::detail
