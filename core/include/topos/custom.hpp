#pragma once

// Functions that say how they are differentiated. A rule is traced once, with its function, and
// `vmap` keeps it. A rule speaks for the arguments: a tensor that the function captures is
// differentiated through the function itself.

#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "topos/detail/control_calls.hpp"

namespace topos {

/// `function`, of which reverse mode keeps only the inputs. The backward pass computes the rest
/// again, to the same bits.
template <class Function>
auto remat(Function function) {
  return [function = std::move(function)](const auto&... args) {
    auto value = detail::remat_call(detail::erase_call(function, std::tie(args...)));
    return detail::restored<decltype(detail::result_of(function, args...))>(value);
  };
}

/// `function`, whose tangent is `rule(args..., result, tangents...)`. Reverse mode transposes the
/// rule, so that must be linear in the tangents.
template <class Function, class Rule>
auto custom_jvp(Function function, Rule rule) {
  return [function = std::move(function), rule = std::move(rule)](const auto&... args) {
    using Result = decltype(detail::result_of(function, args...));
    auto value = detail::custom_jvp_call(
        detail::erase_call(function, std::tie(args...)), [&](detail::Returned like) {
          return detail::owning_call(rule, args..., detail::restored<Result>(like), args...);
        });
    return detail::restored<Result>(value);
  };
}

/// The first of the pair that `forward(args...)` returns. The second is a tree of residuals.
/// `backward(residuals, cotangent)` gives the cotangent of the argument, or a tuple if there are
/// several. Forward mode through the function is an InputError.
template <class Forward, class Backward>
auto custom_vjp(Forward forward, Backward backward) {
  return [forward = std::move(forward), backward = std::move(backward)](const auto&... args) {
    using Both = decltype(detail::result_of(forward, args...));
    static_assert(detail::Pair<Both>,
                  "custom_vjp: forward must return a pair of the result and the residuals");
    auto value = detail::custom_vjp_call(
        detail::erase_call(forward, std::tie(args...)), [&](detail::Returned like) {
          const Both both = detail::restored<Both>(like);
          return detail::owning_call(backward, std::get<1>(both), std::get<0>(both));
        });
    return std::get<0>(detail::restored<Both>(value));
  };
}

/// `function(residuals..., x)`, which is linear in the floating tree `x`, with the transpose
/// `transpose(residuals..., cotangent)`.
template <class Function, class Transpose>
auto custom_transpose(Function function, Transpose transpose) {
  return [function = std::move(function), transpose = std::move(transpose)](const auto&... args) {
    using Result = decltype(detail::result_of(function, args...));
    constexpr std::size_t kResiduals = sizeof...(args) - 1;
    const auto arguments = std::tie(args...);
    const auto closed = [&](const auto& open) {
      return [&](const auto& last) {
        return detail::apply_before(open, arguments, last, std::make_index_sequence<kResiduals>());
      };
    };
    const auto forward = closed(function);
    const auto backward = closed(transpose);
    auto value = detail::custom_transpose_call(
        detail::erase_call(forward, std::tie(std::get<kResiduals>(arguments))),
        [&](detail::Returned like) {
          return detail::owning_call(backward, detail::restored<Result>(like));
        });
    return detail::restored<Result>(value);
  };
}

/// The floating tree x that `solver()` gives, differentiated as a solution of `residual(x) = 0` in
/// whatever the residual captures. The solver is never differentiated, and must itself fail if it
/// does not converge, as `iterate` and `solve` do. The residual has the forms of x.
///
/// `linear_solve(apply, b)` must give the v for which `apply(v)` is b. It is traced once, and
/// `apply` then stands for the residual's Jacobian at x, or for its transpose.
template <class Residual, class Solver, class LinearSolve>
auto root(Residual&& residual, Solver&& solver, LinearSolve&& linear_solve) {
  using X = decltype(detail::result_of(solver));
  const X x = solver();
  const auto solve = [&](const detail::LeafMap& map, std::vector<Tensor> b) {
    const std::function<X(const X&)> apply = [&](const X& v) {
      return detail::with_leaves(x, map(detail::labelled(v)));
    };
    return detail::labelled<X>(linear_solve(apply, detail::with_leaves(x, std::move(b))));
  };
  return detail::with_leaves(x,
                             detail::root_call(detail::erase_call(residual, std::tie(x)), solve));
}

/// The same with a dense solve, which builds the whole Jacobian.
template <class Residual, class Solver>
auto root(Residual&& residual, Solver&& solver) {
  const auto x = solver();
  return detail::with_leaves(x,
                             detail::root_call(detail::erase_call(residual, std::tie(x)), nullptr));
}

}  // namespace topos
