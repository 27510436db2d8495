#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace topos::emulator {

/// The number that the whole of `text` spells, if it does.
inline std::optional<std::uint64_t> parse_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || stop != text.data() + text.size()) {
    return std::nullopt;
  }
  return number;
}

}  // namespace topos::emulator
