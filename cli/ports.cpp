#include "cli/ports.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::cli {

Assignment::Assignment(const std::string& text, std::size_t equals) : value(text) {
  if (equals == std::string::npos) return;
  name = text.substr(0, equals);
  value = text.substr(equals + 1);
}

std::map<std::string, std::string> assign_to(const std::vector<io::Port>& ports,
                                             std::string_view option,
                                             const std::vector<Assignment>& given) {
  std::map<std::string, std::string> values;
  std::vector<std::string> unnamed;
  for (const auto& [name, value] : given) {
    if (!name) {
      unnamed.push_back(value);
    } else if (std::ranges::find(ports, *name, &io::Port::name) == ports.end()) {
      detail::fail("{}: the model has no input {:?}; it takes {}", option, *name, listed(ports));
    } else if (!values.emplace(*name, value).second) {
      detail::fail("{}: {:?} is given twice", option, *name);
    }
  }
  auto next = unnamed.begin();
  for (const io::Port& port : ports) {
    if (next != unnamed.end() && !values.contains(port.name)) values[port.name] = *next++;
  }
  return values;
}

std::string listed(const std::vector<io::Port>& ports) {
  return fmt::to_string(fmt::join(detail::map_to_vector(ports, io::to_string), ", "));
}

}  // namespace topos::cli
