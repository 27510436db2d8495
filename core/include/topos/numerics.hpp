#pragma once

#include <cstdint>
#include <string>

#include "topos/api.hpp"

namespace topos {

enum class Numerics : std::uint8_t {
  /// The reference interpreter's bits, on every device.
  exact,
  /// Any order of summation, so that vendor libraries may be used.
  fast,
  /// `fast`, and dense products may shorten f32 factors to 11 significant bits, for tensor cores.
  tf32,
};

TOPOS_API std::string to_string(Numerics numerics);

/// Changes whenever a release changes the bits that `exact` gives.
inline constexpr int kNumericsVersion = 2;

/// Sets this thread's mode while it lives, for operations and for sites that name no mode.
class TOPOS_API NumericsScope {
 public:
  explicit NumericsScope(Numerics numerics);
  ~NumericsScope();
  NumericsScope(const NumericsScope&) = delete;
  NumericsScope& operator=(const NumericsScope&) = delete;

 private:
  Numerics outer_;
};

/// The mode of this thread's innermost scope, or `exact`.
TOPOS_API Numerics current_numerics();

}  // namespace topos
