#include <algorithm>

#include <fmt/format.h>

#include "topos/tree.hpp"

namespace topos::detail {
namespace {

/// Picks one name from the text of a TOPOS_FIELDS list.
std::string field_name(std::string_view list, std::size_t position) {
  for (; position > 0; --position) list.remove_prefix(list.find(',') + 1);
  std::string name(list.substr(0, list.find(',')));
  std::erase(name, ' ');
  return name;
}

}  // namespace

void PathVisitor::enter(const Branch& branch) {
  const std::string& parent = open_.back();
  switch (branch.kind) {
    case Branch::Kind::position:
      return open_.push_back(fmt::format("{}[{}]", parent, branch.position));
    case Branch::Kind::field:
      return open_.push_back(parent + '.' + field_name(branch.text, branch.position));
    case Branch::Kind::key:
      return open_.push_back(fmt::format("{}[{:?}]", parent, branch.text));
  }
}

}  // namespace topos::detail
