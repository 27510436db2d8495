#pragma once

#include <bit>
#include <cstdint>
#include <variant>

#include "topos/tensor.hpp"

namespace topos {

/// A tensor, or a C++ number that takes the dtype of the tensor beside it. A floating number
/// beside an integer tensor is an error, and so is an integer that the dtype cannot hold.
class Operand {
 public:
  Operand(Tensor tensor) : value_(std::move(tensor)) {}
  template <std::floating_point T>
  Operand(T number) : value_(widened(number)) {}
  template <std::signed_integral T>
  Operand(T number) : value_(static_cast<std::int64_t>(number)) {}
  template <std::unsigned_integral T>
  Operand(T number) : value_(static_cast<std::uint64_t>(number)) {}

 private:
  friend detail::Handles;

  /// A subnormal is widened from its bits, since the caller may have them flushed to zero.
  static double widened(float number) {
    const auto bits = std::bit_cast<std::uint32_t>(number);
    constexpr std::uint32_t kSign = 1U << 31, kLeastNormal = 1U << 23;
    if ((bits & ~kSign) >= kLeastNormal) return number;
    return (bits & ~kSign) * (bits < kSign ? 0x1p-149 : -0x1p-149);
  }
  static double widened(auto number) { return static_cast<double>(number); }

  std::variant<Tensor, double, std::int64_t, std::uint64_t> value_;
};

}  // namespace topos
