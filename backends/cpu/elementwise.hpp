#pragma once

// Finds the function of kernels/math/ behind an elementwise primitive, as a loop over arrays. The
// reference and each SIMD target bring their own way of looping.

#include <string_view>
#include <utility>

#include "backends/cpu/loop.hpp"
#include "core/ops/elementwise_rows.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/fail.hpp"
#include "kernels/math/functions.hpp"

namespace topos::detail {
namespace elementwise {

// Each function as a type, which a loop can inline and a `requires` expression can ask about.
#define TOPOS_AS_TYPE(name, arity)                                            \
  struct name##_function {                                                    \
    template <class... T>                                                     \
    TOPOS_FN static auto apply(const T&... x) -> decltype(math::name(x...)) { \
      return math::name(x...);                                                \
    }                                                                         \
  };
TOPOS_MATH_FUNCTIONS(TOPOS_AS_TYPE)
TOPOS_AS_TYPE(select, 3)
#undef TOPOS_AS_TYPE

template <class To>
struct Cast {
  template <class From>
  TOPOS_FN static To apply(const From& x) {
    return math::cast<To>(x);
  }
};

/// The result has the bits of the operand made canonical, whatever type they are then read as.
struct Bitcast {
  template <class From>
  TOPOS_FN static From apply(const From& x) {
    return math::canonical(x);
  }
};

template <class T, std::size_t>
using Repeat = T;

/// Null if the function does not take `dtype`.
template <class Looper, class Function, std::size_t... kOperand>
Loop uniform_loop(DType dtype, std::index_sequence<kOperand...> /*operands*/) {
  return dispatch(dtype, []<class T>(T) -> Loop {
    if constexpr (requires { Function::apply(Repeat<T, kOperand>{}...); }) {
      return Looper::template loop<Function, Repeat<T, kOperand>...>;
    } else {
      return nullptr;
    }
  });
}

template <class Looper>
Loop lookup(std::string_view primitive, DType operand, DType result) {
#define TOPOS_LOOK_UP(name, arity)                                                            \
  if (primitive == #name) {                                                                   \
    return uniform_loop<Looper, name##_function>(operand, std::make_index_sequence<arity>{}); \
  }
  TOPOS_MATH_FUNCTIONS(TOPOS_LOOK_UP)
#undef TOPOS_LOOK_UP

  if (primitive == "select") {
    return dispatch(result, []<class T>(T) -> Loop {
      return Looper::template loop<select_function, bool, T, T>;
    });
  }
  return dispatch(operand, [&]<class From>(From) {
    if (primitive == "bitcast") return Loop{Looper::template loop<Bitcast, From>};
    return dispatch(result, [&]<class To>(To) -> Loop {
      return primitive == "cast" ? Looper::template loop<Cast<To>, From> : nullptr;
    });
  });
}

}  // namespace elementwise

/// `Looper::loop<Function, Operands...>` for a primitive, given its last operand's dtype.
template <class Looper>
Loop find_loop(std::string_view primitive, DType operand, DType result) {
  const Loop loop = elementwise::lookup<Looper>(primitive, operand, result);
  if (loop == nullptr) fail("{}: no function of that name takes {}", primitive, operand);
  return loop;
}

}  // namespace topos::detail
