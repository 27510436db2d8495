#include "core/domains/multiplier.hpp"

#include <bit>
#include <cmath>

#include "core/domains/wide.hpp"
#include "topos/windows.hpp"

namespace topos::detail::modular {
namespace {

/// [end - first, end, ...]: at (i, j), the limb of `right` that meets left limb j in result limb
/// `first + i`, or zero. It is a view, but for the zeros.
Tensor partners(const Tensor& right, std::int64_t first, std::int64_t end) {
  const Tensor falling = flip(slice(right, 0, 0, end), 0);
  if (end - first == 1) return reshape(falling, with_first_axis(falling.shape(), 1));
  const Tensor padded = pad_axis(falling, 0, {0, end - first - 1});
  return move_axis(flip(unfold(padded, 0, end), 0), right.rank(), 1);
}

/// The limbs of the product before any carry. Those past the last vanish, and are not computed.
Tensor convolved(const Tensor& left, const Tensor& right,
                 const Multiplier::Contraction& contraction) {
  const std::int64_t limbs = left.shape()[0];
  const std::int64_t count = std::min<std::int64_t>(contraction.bands, limbs);
  std::vector<Tensor> bands;
  for (std::int64_t band = 0; band < count; ++band) {
    const std::int64_t end = parts_of((band + 1) * limbs, count);
    bands.push_back(contraction.apply(slice(left, 0, 0, end),
                                      partners(right, parts_of(band * limbs, count), end)));
  }
  return concatenate(bands);
}

}  // namespace

Multiplier::Multiplier(const PadicRing& ring, std::int64_t terms) : ring_(ring) {
  const std::int64_t base = limb_base(ring);
  const auto largest = static_cast<double>(base - 1);
  const double count = static_cast<double>(terms) * ring.limbs();
  bound_ = largest * largest * count;
  // Modulo a power of two, whatever wraps away is of no account.
  const bool wraps = ring.prime() == 2 && ring.limbs() == 1;
  if (bound_ < 0x1p32 || (wraps && ring.precision() <= 32)) {
    dtypes_ = {DType::u32};
  } else if (bound_ < 0x1p53) {
    dtypes_ = {DType::f64};
  } else if (bound_ < Wide::kNarrow || wraps) {
    dtypes_ = {DType::i64};
  } else {
    dtypes_ = {DType::i64, DType::f64};
    const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(base - 1)));
    for (; pieces_ <= bits; ++pieces_) {
      piece_bits_ = static_cast<int>(parts_of(bits, pieces_));
      bound_ = std::min(largest, std::ldexp(1.0, piece_bits_)) * largest * count;
      // This holds for a sum in any order, of factors that were themselves rounded.
      error_ = bound_ * (count + 3) * 0x1p-53;
      // The pieces before and the carry may double the bound, and add a few roundings.
      if (can_divide(3 * bound_, error_ + bound_ * 0x1p-47, base)) return;
    }
    fail("matmul: a sum of {} terms is too long for {}; multiply it in parts", terms,
         to_string(ring));
  }
}

std::vector<Tensor> Multiplier::sums(const Tensor& left, const Tensor& right,
                                     const Contraction& contraction) const {
  std::vector<Tensor> all;
  for (int piece = pieces_ - 1; piece >= 0; --piece) {
    Tensor bits = piece == 0 ? left : right_shift(left, piece * piece_bits_);
    if (piece < pieces_ - 1) bits = bits & ((std::int64_t{1} << piece_bits_) - 1);
    for (const DType dtype : dtypes_) {
      const bool converts_once = contraction.rereads && dtype != bits.dtype();
      all.push_back(convolved(converts_once ? stored(cast(bits, dtype)) : cast(bits, dtype),
                              cast(right, dtype), contraction));
    }
  }
  return all;
}

std::vector<Tensor> Multiplier::empty_sums(const Shape& planar) const {
  std::vector<Tensor> all;
  for (int piece = 0; piece < pieces_; ++piece) {
    for (const DType dtype : dtypes_) all.push_back(zeros(planar, dtype));
  }
  return all;
}

// Horner's rule, from the highest piece.
Tensor Multiplier::reduced(const std::vector<Tensor>& sums) const {
  Tensor limbs;
  for (std::size_t i = 0; i < sums.size(); i += dtypes_.size()) {
    Wide piece{cast(sums[i], DType::i64), bound_, std::nullopt, error_};
    if (dtypes_.size() > 1) piece.estimate = sums[i + 1];
    if (i > 0) piece = piece + shifted({limbs, static_cast<double>(limb_base(ring_))}, piece_bits_);
    limbs = carried(ring_, piece);
  }
  return limbs;
}

// A product takes views and casts into its loads, but no arithmetic.
Tensor stored(const Tensor& x) { return x + 0; }

// The limbs that meet join the inner axis, so one product sums over both.
Multiplier::Contraction matrix_contraction(std::int64_t columns) {
  // A product reads its left factor again for about this many columns.
  constexpr std::int64_t kPanel = 128;
  static constexpr auto kApply = [](const Tensor& left, const Tensor& right) {
    const Shape& shape = left.shape();
    const std::int64_t depth = shape[0] * shape[3];
    return matmul(reshape(transpose(left, {1, 2, 0, 3}), {shape[1], shape[2], depth}),
                  reshape(transpose(right, {0, 2, 1, 3, 4}),
                          {right.shape()[0], shape[1], depth, right.shape()[4]}));
  };
  return {kApply, 6, columns > kPanel};
}

}  // namespace topos::detail::modular
