#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace topos::detail {

/// The number that the whole of `text` spells, if `T` holds it.
template <class T>
std::optional<T> parse(std::string_view text) {
  T value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace topos::detail
