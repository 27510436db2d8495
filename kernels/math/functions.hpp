// Every scalar function, and the list from which backends build their tables.

#pragma once

#include "kernels/math/arithmetic.hpp"
#include "kernels/math/cast.hpp"
#include "kernels/math/exponential.hpp"
#include "kernels/math/logarithm.hpp"
#include "kernels/math/logic.hpp"
#include "kernels/math/power.hpp"
#include "kernels/math/sigmoidal.hpp"
#include "kernels/math/strong_zeros.hpp"
#include "kernels/math/threefry.hpp"
#include "kernels/math/trigonometric.hpp"
#include "kernels/math/types.hpp"

/// Calls X(name, arity) for each function of topos::math whose operands all have one type: all but
/// select, cast, bitcast and canonical. A `requires` expression tells which types each one takes.
// clang-format off
#define TOPOS_MATH_FUNCTIONS(X) \
  X(add, 2)                     \
  X(subtract, 2)                \
  X(multiply, 2)                \
  X(divide, 2)                  \
  X(strong_multiply, 2)         \
  X(strong_divide, 2)           \
  X(remainder, 2)               \
  X(fmod, 2)                    \
  X(maximum, 2)                 \
  X(minimum, 2)                 \
  X(negate, 1)                  \
  X(abs, 1)                     \
  X(sign, 1)                    \
  X(fma, 3)                     \
  X(sqrt, 1)                    \
  X(floor, 1)                   \
  X(ceil, 1)                    \
  X(trunc, 1)                   \
  X(round, 1)                   \
  X(equal, 2)                   \
  X(not_equal, 2)               \
  X(less, 2)                    \
  X(less_equal, 2)              \
  X(bit_and, 2)                 \
  X(bit_or, 2)                  \
  X(bit_xor, 2)                 \
  X(bit_not, 1)                 \
  X(shift_left, 2)              \
  X(shift_right, 2)             \
  X(exp, 1)                     \
  X(expm1, 1)                   \
  X(log, 1)                     \
  X(log1p, 1)                   \
  X(tanh, 1)                    \
  X(sigmoid, 1)                 \
  X(erf, 1)                     \
  X(sin, 1)                     \
  X(cos, 1)                     \
  X(tan, 1)                     \
  X(atan2, 2)                   \
  X(power, 2)                   \
  X(threefry, 2)
// clang-format on
