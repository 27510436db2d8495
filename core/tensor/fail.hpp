#pragma once

#include <concepts>
#include <utility>

#include <fmt/format.h>

#include "topos/dtype.hpp"
#include "topos/error.hpp"

namespace topos {

class DeviceId;
class Placement;
class Shape;

namespace detail {

struct Form;

/// The types that fmt prints through their `to_string`.
template <class T>
concept Printable = std::same_as<T, DType> || std::same_as<T, Shape> || std::same_as<T, DeviceId> ||
                    std::same_as<T, Placement> || std::same_as<T, Form>;

/// Throws an `Exception` with a formatted message.
template <class Exception = InputError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Exception(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace detail
}  // namespace topos

template <topos::detail::Printable T>
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
  auto format(const T& value, format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(to_string(value), context);
  }
};
