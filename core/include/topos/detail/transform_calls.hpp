#pragma once

// Takes the types off a transform's arguments, and puts them back on its results.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "topos/api.hpp"
#include "topos/jit.hpp"

namespace topos::detail {

enum class Direction : std::uint8_t { forward, reverse };
enum class Wanted : std::uint8_t { gradient, both };

/// Names a map, a total or a probe.
enum class ScopeId : std::uint64_t {};
TOPOS_API ScopeId new_scope_id();

struct Labelled {
  std::vector<Tensor> tensors;
  std::vector<std::string> paths;
};

using LeafMap = std::function<std::vector<Tensor>(const Labelled&)>;
/// How many leaves each argument has.
using LeafCounts = std::vector<std::size_t>;

struct Differentiated {
  Returned value;
  std::vector<Tensor> derivatives;
};

struct Linearized {
  Returned value;
  LeafMap map;
};

TOPOS_API Differentiated jvp_call(const Call& call, const Labelled& tangents);
TOPOS_API Differentiated gradient_call(const Call& call, const LeafCounts& counts,
                                       const std::vector<std::size_t>& which, Wanted wanted);
/// `cache` is null unless the function is a site.
TOPOS_API Linearized linearize_call(const Call& call, SiteCache* cache, Direction direction);
TOPOS_API LeafMap transpose_call(const Call& call);
/// A block for each leaf of the result and each of the argument, in the result's skeleton.
TOPOS_API Returned jacobian_call(const Call& call, const LeafCounts& counts, std::size_t which,
                                 Direction direction);
TOPOS_API Returned vmap_call(const Call& call, const LeafCounts& counts,
                             const std::vector<std::optional<int>>& axes,
                             std::optional<ScopeId> map = {});
TOPOS_API Returned shapes_call(const Call& call);

template <class Tree>
Labelled labelled(const Tree& tree) {
  return {flatten(tree).tensors, leaf_paths(tree)};
}

template <class... Args>
LeafCounts leaf_counts(const Args&... args) {
  return {flatten(args).tensors.size()...};
}

/// The only item of a tuple, or the tuple.
template <class... Items>
auto unwrapped(std::tuple<Items...> items) {
  if constexpr (sizeof...(Items) == 1) {
    return std::get<0>(std::move(items));
  } else {
    return items;
  }
}

/// Reaches into sites.
struct Sites {
  template <class Function>
  static SiteCache* cache_of(const Function& function) {
    if constexpr (kIsInstance<Function, Site>) return function.cache_.get();
    return nullptr;
  }

  template <class Function>
  static Site<Function> make(Function function, std::shared_ptr<SiteCache> cache) {
    return {std::move(function), std::move(cache)};
  }
};

/// The function that calls `rule` with `function` and its own arguments. It is a site if that is.
template <class Function, class Rule>
auto transformed(Function function, const Derivation& derivation, Rule rule) {
  [[maybe_unused]] SiteCache* const cache = Sites::cache_of(function);
  auto derived = [inner = detail::boxed(std::move(function)), rule](const auto&... args) {
    return rule(*static_cast<Function*>(inner.get()), args...);
  };
  if constexpr (kIsInstance<Function, Site>) {
    return Sites::make(std::move(derived), derived_cache(*cache, derivation));
  } else {
    return derived;
  }
}

template <std::size_t... Which, class Function, class... Args>
auto gradient(Wanted wanted, Function& function, const Args&... args) {
  if constexpr (sizeof...(Which) == 0) {
    return detail::gradient<0>(wanted, function, args...);
  } else {
    static_assert(((Which < sizeof...(Args)) && ...), "grad: there is no such argument");
    const auto arguments = std::tie(args...);
    auto [value, leaves] = gradient_call(detail::erase_call(function, arguments),
                                         leaf_counts(args...), {Which...}, wanted);
    auto like = std::make_tuple(std::get<Which>(arguments)...);
    return std::pair{std::move(value), unwrapped(with_leaves(std::move(like), std::move(leaves)))};
  }
}

template <class Function, class... Args>
auto along(const std::tuple<Args...>& tangents, Function& function, const Args&... args) {
  using Result = decltype(detail::result_of(function, args...));
  auto [value, leaves] =
      jvp_call(detail::erase_call(function, std::tie(args...)), labelled(tangents));
  Returned tangent{std::move(leaves), value.skeleton};
  return std::pair{restored<Result>(value), restored<Result>(tangent)};
}

template <class Result, class... Args>
auto pullback(LeafMap map, const Args&... args) {
  std::vector<Tensor> nothing(flatten(std::tie(args...)).tensors.size());
  return [map = std::move(map),
          like = with_leaves(std::tuple<Args...>(args...), nothing)](const Result& cotangent) {
    return unwrapped(with_leaves(like, map(labelled(cotangent))));
  };
}

template <std::size_t Which, class Function, class... Args>
auto jacobian(Direction direction, Function& function, const Args&... args) {
  using Result = decltype(detail::result_of(function, args...));
  const auto arguments = std::tie(args...);
  constexpr bool kOfTensor =
      std::is_same_v<std::tuple_element_t<Which, std::tuple<Args...>>, Tensor>;
  static_assert(kOfTensor || std::is_same_v<Result, Tensor>,
                "a Jacobian needs the argument or the result to be a Tensor");
  Returned blocks = jacobian_call(detail::erase_call(function, arguments), leaf_counts(args...),
                                  Which, direction);
  if constexpr (kOfTensor) {
    return restored<Result>(blocks);
  } else {
    return with_leaves(std::get<Which>(arguments), std::move(blocks.tensors));
  }
}

}  // namespace topos::detail
