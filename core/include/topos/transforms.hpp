#pragma once

// Derivatives and `vmap`. Each takes a function whose arguments and result are trees, and they nest
// to any depth, inside `jit` or around it. A transform of a site is a site too: its programs and
// plans are kept by the site that it came from, and that site's C++ function does not run again.
//
// Only floating leaves have derivatives. The others get zeros, and their tangents are ignored. The
// derivative of a SparseTensor has its pattern.

#include <cstddef>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "topos/api.hpp"
#include "topos/check.hpp"
#include "topos/detail/transform_calls.hpp"
#include "topos/ops.hpp"

namespace topos {

/// The gradient of a function that returns one floating element. It is with respect to the first
/// argument and in that argument's type; `grad<1, 0>` gives a tuple, in the order asked.
template <std::size_t... Which, class Function>
auto grad(Function function) {
  return detail::transformed(
      std::move(function), {"grad", {Which...}}, [](auto& f, const auto&... args) {
        static_assert(std::is_same_v<decltype(detail::result_of(f, args...)), Tensor>,
                      "grad: the function must return a Tensor; value_and_grad takes more");
        return detail::gradient<Which...>(detail::Wanted::gradient, f, args...).second;
      });
}

/// The pair of the result and `grad`. The result may be any tree: its first leaf is differentiated,
/// and the rest are auxiliary.
template <std::size_t... Which, class Function>
auto value_and_grad(Function function) {
  return detail::transformed(
      std::move(function), {"value_and_grad", {Which...}}, [](auto& f, const auto&... args) {
        auto [value, gradient] = detail::gradient<Which...>(detail::Wanted::both, f, args...);
        return std::pair{detail::restored<decltype(detail::result_of(f, args...))>(value),
                         std::move(gradient)};
      });
}

/// The pair of the result and its derivative along `tangents`, both in the result's type. A
/// std::tuple is the list of arguments; any other tree is the only one.
template <class Function, class Primals>
auto jvp(Function function, const Primals& primals, const std::type_identity_t<Primals>& tangents) {
  const auto rule = [](auto& f, const auto& point, const auto& direction) {
    return std::apply([&](const auto&... args) { return detail::along(direction, f, args...); },
                      point);
  };
  const auto derived = detail::transformed(std::move(function), {"jvp"}, rule);
  if constexpr (detail::kIsInstance<Primals, std::tuple>) {
    return derived(primals, tangents);
  } else {
    return derived(std::tuple<Primals>(primals), std::tuple<Primals>(tangents));
  }
}

/// The pair of the result and its pullback, which takes a cotangent in the result's type. That
/// gives the cotangent of the argument, or a tuple if there are several.
template <class Function, class... Args>
auto vjp(Function&& function, const Args&... args) {
  using Result = decltype(detail::result_of(function, args...));
  auto [value, map] =
      detail::linearize_call(detail::erase_call(function, std::tie(args...)),
                             detail::Sites::cache_of(function), detail::Direction::reverse);
  return std::pair{detail::restored<Result>(value),
                   detail::pullback<Result>(std::move(map), args...)};
}

/// The pair of the result and a function that takes a tangent for each argument and gives the
/// result's. Unlike `jvp`, that function does not compute the result again.
template <class Function, class... Args>
auto linearize(Function&& function, const Args&... args) {
  using Result = decltype(detail::result_of(function, args...));
  auto made = detail::linearize_call(detail::erase_call(function, std::tie(args...)),
                                     detail::Sites::cache_of(function), detail::Direction::forward);
  auto tangent = [map = std::move(made.map), like = made.value.skeleton](const Args&... tangents) {
    detail::Returned leaves{map(detail::labelled(std::tie(tangents...))), like};
    return detail::restored<Result>(leaves);
  };
  return std::pair{detail::restored<Result>(made.value), std::move(tangent)};
}

/// The pullback of a function that is linear in its floating leaves, of which `like` gives the
/// dtypes and shapes. A constant term is ignored. Calling it throws InputError if the function is
/// not linear.
template <class Function, class... Args>
auto linear_transpose(Function&& function, const Args&... like) {
  return detail::pullback<decltype(detail::result_of(function, like...))>(
      detail::transpose_call(detail::erase_call(function, std::tie(like...))), like...);
}

// A Jacobian has the result's axes, then those of argument `Which`. One of the two must be a
// Tensor, and it has the type of the other.

/// With a batch element for each element of the argument.
template <std::size_t Which = 0, class Function>
auto jacfwd(Function function) {
  return detail::transformed(
      std::move(function), {"jacfwd", {Which}}, [](auto& f, const auto&... args) {
        return detail::jacobian<Which>(detail::Direction::forward, f, args...);
      });
}

/// With a batch element for each element of the result.
template <std::size_t Which = 0, class Function>
auto jacrev(Function function) {
  return detail::transformed(
      std::move(function), {"jacrev", {Which}}, [](auto& f, const auto&... args) {
        return detail::jacobian<Which>(detail::Direction::reverse, f, args...);
      });
}

/// Argument `Which` must be a Tensor.
template <std::size_t Which = 0, class Function>
auto hessian(Function function) {
  return topos::jacfwd<Which>(topos::jacrev<Which>(std::move(function)));
}

/// For an argument of `vmap` that all batch elements share.
inline constexpr std::nullopt_t unmapped = std::nullopt;

/// Applies a function to each position, or *batch element*, of an axis, and stacks the results
/// along a new first axis. `axes` has one item for each argument; with none, it is axis 0 of all.
/// Each batch element has the bits that it would have alone. A SparseTensor can be shared, but not
/// mapped or returned.
template <class Function>
auto vmap(Function function, std::vector<std::optional<int>> axes = {}) {
  return detail::transformed(
      std::move(function), {"vmap", axes}, [axes](auto& f, const auto&... args) {
        auto value = detail::vmap_call(detail::erase_call(f, std::tie(args...)),
                                       detail::leaf_counts(args...), axes);
        return detail::restored<decltype(detail::result_of(f, args...))>(value);
      });
}

/// `detach` of each leaf.
template <class Tree>
Tree detach(const Tree& tree) {
  return tree_map([](const Tensor& leaf) { return detach(leaf); }, tree);
}

/// The result without running anything. Its leaves have dtypes and shapes, but no elements.
template <class Function, class... Args>
auto eval_shape(Function&& function, const Args&... args) {
  auto value = detail::shapes_call(detail::erase_call(function, std::tie(args...)));
  return detail::restored<decltype(detail::result_of(function, args...))>(value);
}

struct GradCheckOptions {
  /// The highest derivative to check.
  int order = 2;
  /// The longest step of a difference. By default the larger of 1 and the argument's magnitude.
  std::optional<double> step;
  /// A share of each slope. By default 1e-5, or 1e-2 for f32.
  std::optional<double> tolerance;
};

namespace detail {
TOPOS_API Comparison check_grads_call(const GradCheckOptions& options, const Call& call);
}  // namespace detail

/// Compares `jvp` with central differences along fixed random directions, and `vjp` with `jvp`;
/// then does the same for both derivatives. The floating leaves must be f32 or f64. Each slope is
/// judged against its own size, as far as the rounding of the function's values shows it.
template <class Function, class... Args>
Comparison check_grads(const GradCheckOptions& options, Function&& function, const Args&... args) {
  return detail::check_grads_call(options, detail::erase_call(function, std::tie(args...)));
}

template <class Function, class... Args>
  requires(!std::same_as<std::remove_cvref_t<Function>, GradCheckOptions>)
Comparison check_grads(Function&& function, const Args&... args) {
  return topos::check_grads(GradCheckOptions{}, function, args...);
}

}  // namespace topos
