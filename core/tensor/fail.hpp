#pragma once

#include <concepts>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "topos/error.hpp"

namespace topos::detail {

/// A type of this library that has a `to_string` beside it. fmt prints all of them.
template <class T>
concept Printable = requires(const T& value) {
  { to_string(value) } -> std::same_as<std::string>;
};

/// Throws an `Exception` with a formatted message.
template <class Exception = InputError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Exception(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace topos::detail

template <topos::detail::Printable T>
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
  auto format(const T& value, format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(to_string(value), context);
  }
};
