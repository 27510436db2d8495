#pragma once

// Exact linear algebra modulo p^k, for a prime p. The operations on tensors are composed from the
// ordinary ones, so they run on every device, inside `jit`, `vmap` and loops too, and are exact in
// every numerics mode. Operands of two rings are an InputError.

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "topos/api.hpp"
#include "topos/ops.hpp"
#include "topos/tree.hpp"

namespace topos {

namespace detail::modular {
struct PadicHandles;
}  // namespace detail::modular

/// The p-adic integers to `precision` digits: the integers modulo `prime` to that power.
class TOPOS_API PadicRing {
 public:
  /// Throws InputError unless `prime` is a prime, and `precision` is from 1 to 65,536.
  PadicRing(std::int64_t prime, std::int64_t precision);

  std::int64_t prime() const { return prime_; }
  int precision() const { return precision_; }

  /// A number is stored as this many *limbs*, the least significant first. A modulus below 2^63
  /// takes one.
  int limbs() const { return (precision_ + limb_digits_ - 1) / limb_digits_; }
  /// The digits in each limb but the last, so their base is `prime` to this power.
  int limb_digits() const { return limb_digits_; }

  bool operator==(const PadicRing&) const = default;

 private:
  std::int64_t prime_;
  int precision_, limb_digits_;
};

/// For example "Z/5^3".
TOPOS_API std::string to_string(const PadicRing& ring);

/// One number of a ring, on the host.
class TOPOS_API PadicScalar {
 public:
  PadicScalar(std::int64_t integer, const PadicRing& ring);
  /// Reads decimal digits, as many as there are, after an optional sign.
  PadicScalar(std::string_view decimal, const PadicRing& ring);

  const PadicRing& ring() const { return ring_; }
  const std::vector<std::int64_t>& limbs() const { return limbs_; }
  Representation representation() const {
    return Representation(Representation::Kind::padic_scalar);
  }

  bool operator==(const PadicScalar&) const = default;

 private:
  friend detail::modular::PadicHandles;

  PadicRing ring_;
  std::vector<std::int64_t> limbs_;
};

TOPOS_API PadicScalar operator+(const PadicScalar& a, const PadicScalar& b);
TOPOS_API PadicScalar operator-(const PadicScalar& a, const PadicScalar& b);
TOPOS_API PadicScalar operator*(const PadicScalar& a, const PadicScalar& b);
TOPOS_API PadicScalar operator-(const PadicScalar& x);
/// How often the prime divides `x`. For zero it is the ring's precision.
TOPOS_API int valuation(const PadicScalar& x);
/// Throws InputError if the prime divides `x`.
TOPOS_API PadicScalar inverse(const PadicScalar& x);
/// The residue from 0 up to the modulus, in decimal.
TOPOS_API std::string to_string(const PadicScalar& x);
TOPOS_API std::ostream& operator<<(std::ostream& stream, const PadicScalar& x);

/// An immutable array of numbers of one ring. It is a tree.
///
/// A *ball* also knows how many digits of each element are certain; the others are stored as zero.
/// A result is a ball if an operand is one.
class TOPOS_API PadicTensor {
 public:
  /// The tensor of rank 0.
  PadicTensor(const PadicScalar& value);

  const PadicRing& ring() const { return ring_; }
  Shape shape() const;
  Representation representation() const;
  PadicTensor to(const Placement& placement) const;

  /// An i64 tensor with one more axis, the last, which runs over each element's limbs.
  const Tensor& limbs() const { return limbs_; }

  /// The elements in row-major order.
  std::vector<PadicScalar> to_vector() const;
  /// The only element.
  PadicScalar item() const;

  template <class Self, class Visitor>
  static void topos_walk(Self& self, Visitor& visitor) {
    using detail::Branch;
    visitor.varies(to_string(self.ring_) + (self.known_ ? " ball" : ""));
    if constexpr (requires { visitor.lies_over(self.ring_); }) visitor.lies_over(self.ring_);
    if constexpr (requires { visitor.padic(self); }) visitor.padic(self);
    detail::walk_child(self.limbs_, {Branch::Kind::field, 0, "limbs"}, visitor);
    if (self.known_)
      detail::walk_child(*self.known_, {Branch::Kind::field, 0, "precision"}, visitor);
  }

 private:
  friend detail::modular::PadicHandles;

  PadicTensor(const PadicRing& ring, Tensor limbs, std::optional<Tensor> known)
      : ring_(ring), limbs_(std::move(limbs)), known_(std::move(known)) {}

  PadicRing ring_;
  Tensor limbs_;
  std::optional<Tensor> known_;
};

namespace detail {
/// For leaves that may hold any integers: carries the limbs, clamps a ball's precision to between 0
/// and the ring's, and clears the digits beyond it.
TOPOS_API PadicTensor in_normal_form(const PadicTensor& x);
}  // namespace detail

/// A matrix with one of the vector `values` at each entry of `pattern`, whose own values are not
/// read. It is not a tree: a jitted function captures the pattern.
struct PadicSparse {
  SparseTensor pattern;
  PadicTensor values;
};

// Creation

/// The residues of a tensor of any integer dtype.
TOPOS_API PadicTensor padic(const Tensor& integers, const PadicRing& ring);
TOPOS_API PadicSparse padic(const SparseTensor& integers, const PadicRing& ring);
/// `values` in row-major order.
TOPOS_API PadicTensor padic(const std::vector<PadicScalar>& values, const Shape& shape,
                            const PadicRing& ring);
/// The inverse of `PadicTensor::limbs`. A limb may be any integer, and is carried into the next.
TOPOS_API PadicTensor padic_from_limbs(const Tensor& limbs, const PadicRing& ring);
/// `centre`, known to no more than `digits`: integers that broadcast to its shape. A negative one
/// is a RequireError.
TOPOS_API PadicTensor ball(const PadicTensor& centre, const Operand& digits);

// Elementwise, with broadcasting. A sum of balls is known to the lesser precision, and a product to
// the lesser of each factor's precision plus the other's valuation.

TOPOS_API PadicTensor operator+(const PadicTensor& a, const PadicTensor& b);
TOPOS_API PadicTensor operator-(const PadicTensor& a, const PadicTensor& b);
TOPOS_API PadicTensor operator*(const PadicTensor& a, const PadicTensor& b);
TOPOS_API PadicTensor operator-(const PadicTensor& x);
/// Whether the two agree in every digit that both know.
TOPOS_API Tensor operator==(const PadicTensor& a, const PadicTensor& b);
TOPOS_API Tensor operator!=(const PadicTensor& a, const PadicTensor& b);
/// The digits that are known of each element, in i32.
TOPOS_API Tensor precision(const PadicTensor& x);
/// How often the prime is known to divide each element, in i32. For zero it is the precision.
TOPOS_API Tensor valuation(const PadicTensor& x);
/// An element whose valuation is not known to be 0 is a RequireError.
TOPOS_API PadicTensor inverse(const PadicTensor& x);

// These follow the dense operations of the same names.

TOPOS_API PadicTensor reshape(const PadicTensor& x, const Shape& shape);
TOPOS_API PadicTensor transpose(const PadicTensor& x);
TOPOS_API PadicTensor sum(const PadicTensor& x);
TOPOS_API PadicTensor sum(const PadicTensor& x, const Axes& axes, ReduceOptions options = {});
TOPOS_API PadicTensor matmul(const PadicTensor& left, const PadicTensor& right);
TOPOS_API PadicTensor matmul(const PadicSparse& left, const PadicTensor& right);
TOPOS_API PadicTensor matmul(const PadicTensor& left, const PadicSparse& right);

struct SkipOptions {
  /// The most rows, and the most columns, in one block of the result. Smaller blocks find more to
  /// skip, and larger ones multiply faster.
  std::int64_t block = 512;
};

struct SkippingProduct {
  PadicTensor product;
  /// i64 scalars: the tiles that were not multiplied, and the terms in them.
  Tensor skipped_tiles, skipped_terms;
  TOPOS_FIELDS(product, skipped_tiles, skipped_terms)
};

/// `matmul` of matrices or vectors, without tiles that vanish. A *tile* is the terms that one
/// position of the inner axis adds to one block of the result. It vanishes if the least valuations
/// of its two factors add up to the ring's precision.
TOPOS_API SkippingProduct skipping_matmul(const PadicTensor& left, const PadicTensor& right,
                                          const SkipOptions& options = {});

}  // namespace topos
