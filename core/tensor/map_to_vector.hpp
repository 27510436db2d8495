#pragma once

#include <functional>
#include <ranges>
#include <vector>

namespace topos::detail {

/// What `function` gives for each of `items`. It is called on them in turn.
template <std::ranges::sized_range Items, class Function>
auto map_to_vector(const Items& items, Function function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *std::ranges::begin(items)))>> all;
  all.reserve(std::ranges::size(items));
  for (const auto& item : items) all.push_back(std::invoke(function, item));
  return all;
}

/// The same for each position from 0 up to `count`.
template <class Function>
auto tabulate(std::size_t count, Function function) {
  return map_to_vector(std::views::iota(std::size_t{0}, count), function);
}

}  // namespace topos::detail
