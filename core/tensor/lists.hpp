#pragma once

#include <cstddef>
#include <vector>

#include "topos/tensor.hpp"

namespace topos::detail {

/// The items of several lists, in turn.
template <class T = Tensor, class... Lists>
std::vector<T> chain(const Lists&... lists) {
  std::vector<T> all;
  (all.insert(all.end(), lists.begin(), lists.end()), ...);
  return all;
}

/// `count` items from `first`.
template <class List>
auto part(const List& list, std::size_t first, std::size_t count) {
  const auto start = list.begin() + static_cast<std::ptrdiff_t>(first);
  return std::vector<typename List::value_type>(start, start + static_cast<std::ptrdiff_t>(count));
}

/// The items from `first` on.
template <class List>
auto tail(const List& list, std::size_t first) {
  return part(list, first, list.size() - first);
}

}  // namespace topos::detail
