#pragma once

// What a primitive's rules see, and the rules that several primitives share. A rule runs while a
// trace is open and is written in ordinary operations, so its own work can be transformed again.

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/ops/strong_zeros.hpp"
#include "core/program/primitive.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {

/// A derivative that may be known to be zero, and then costs nothing. Its products and quotients
/// have strong zeros.
class Tangent {
 public:
  Tangent() = default;
  Tangent(Tensor value) : value_(std::move(value)) {}

  bool is_zero() const { return !value_; }
  const Tensor& value() const { return *value_; }
  /// The value, or zeros of the dtype and shape of `form`.
  Tensor or_zeros(const Form& form) const;

  friend Tangent operator+(const Tangent& a, const Tangent& b) { return a.plus(b); }
  friend Tangent operator-(const Tangent& a) { return Tangent().minus(a); }
  friend Tangent operator-(const Tangent& a, const Tangent& b) { return a.minus(b); }
  friend Tangent operator*(const Tangent& a, const Operand& factor) {
    return a.is_zero() ? a : strong_multiply(a.value(), factor);
  }
  friend Tangent operator/(const Tangent& a, const Operand& divisor) {
    return a.is_zero() ? a : strong_divide(a.value(), divisor);
  }
  friend Tangent where(const Tensor& condition, const Tangent& a, const Tangent& b) {
    return a.where_else(condition, b);
  }

 private:
  Tangent plus(const Tangent& other) const;
  Tangent minus(const Tangent& other) const;
  Tangent where_else(const Tensor& condition, const Tangent& other) const;

  std::optional<Tensor> value_;
};

using Tangents = std::span<const Tangent>;

/// The equation that a rule is asked about.
struct RuleContext {
  const Primitive& primitive;
  const Attributes& attributes;

  template <class T>
  const T& attribute() const {
    return std::get<T>(attributes);
  }
  /// The same primitive on other operands. It gives an empty tensor if it has no result.
  Tensor again(const std::vector<Tensor>& operands) const { return again(attributes, operands); }
  Tensor again(Attributes others, const std::vector<Tensor>& operands) const;
};

/// For a jvp rule. The result is floating and not empty, and some operand's tangent is not zero.
struct Evaluated : RuleContext {
  std::span<const Tensor> x;
  Tensor y;
};

/// For a transpose rule. Neither the result nor the operand that is asked for is empty.
struct Transposing : RuleContext {
  std::span<const Form> forms;
  /// The operands that the equation is not linear in.
  std::span<const std::optional<Tensor>> values;

  /// One of `values`. Throws InputError if the equation was meant to be linear in it.
  const Tensor& known(std::size_t operand) const;
  [[noreturn]] void fail_nonlinear() const;
};

/// For a vmap rule. Whatever differs between batch elements has a new first axis, the batch axis.
/// Some operand does, and the result is not empty.
struct Batched : RuleContext {
  std::span<const Tensor> x;
  const std::vector<bool>& is_batched;
  std::int64_t batch_size;

  /// An operand with the batch axis first, whether or not it differs along it.
  Tensor batched(std::size_t operand) const;
  std::vector<Tensor> all_batched() const;
  /// An operand of one batch element's rank, whose `axis` holds each element's positions in turn.
  Tensor merged(std::size_t operand, int axis) const;
  /// Undoes `merged`.
  Tensor parted(const Tensor& merged, int axis) const;
};

/// For a primitive whose result has the dtype and shape of its first operand.
std::vector<Form> like_first(const Application& at);
std::vector<Form> no_forms(const Application& at);

/// For a primitive that is linear in its floating operands together.
Tangent linear_jvp(const Evaluated& at, Tangents dx);
/// For a product of its last two operands.
Tangent product_jvp(const Evaluated& at, Tangents dx);
Tangent zero_jvp(const Evaluated& at, Tangents dx);

/// For a primitive that returns its operand.
Tensor identity_transpose(const Transposing& at, std::size_t operand, const Tensor& dy);

/// For a primitive that works on any shape alike.
Tensor elementwise_vmap(const Batched& at);
/// For a primitive whose one operand has a first axis of independent rows.
Tensor rows_vmap(const Batched& at);
/// For a primitive whose attribute, a `T`, names the one `axis` that it works along.
template <class T>
Tensor next_axis_vmap(const Batched& at) {
  T moved = at.attribute<T>();
  ++moved.axis;
  return at.again(moved, at.all_batched());
}
/// For a primitive of a `Reduction`.
Tensor reduction_vmap(const Batched& at);
/// Runs the primitive once for each batch element.
Tensor unrolled_vmap(const Batched& at);

}  // namespace topos::detail
