#pragma once

// The options that give something to each of a model's inputs, as `[NAME=]VALUE`.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "topos/model.hpp"

namespace topos::cli {

struct Assignment {
  /// `equals` is the position of the `=` that ends the name, or `npos` if there is no name.
  Assignment(const std::string& text, std::size_t equals);

  std::optional<std::string> name;
  std::string value;
};

/// The values by their inputs' names. Those without a name go to the remaining inputs, in order.
/// Any beyond those are left out. Throws InputError for an unknown or a repeated name.
std::map<std::string, std::string> assign_to(const std::vector<io::Port>& ports,
                                             std::string_view option,
                                             const std::vector<Assignment>& given);

/// For a message.
std::string listed(const std::vector<io::Port>& ports);

}  // namespace topos::cli
