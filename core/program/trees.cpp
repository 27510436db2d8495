#include "core/tensor/fail.hpp"
#include "topos/tree.hpp"

namespace topos::detail {

std::string Branch::name() const {
  if (kind == Kind::position) return std::to_string(position);
  if (kind == Kind::key) return std::string(text);
  std::string_view list = text;
  for (std::size_t i = 0; i < position; ++i) list.remove_prefix(list.find(',') + 1);
  std::string field(list.substr(0, list.find(',')));
  std::erase(field, ' ');
  return field;
}

void PathVisitor::enter(const Branch& branch) {
  const std::string& parent = open_.back();
  switch (branch.kind) {
    case Branch::Kind::position:
      return open_.push_back(fmt::format("{}[{}]", parent, branch.position));
    case Branch::Kind::field:
      return open_.push_back(parent + '.' + branch.name());
    case Branch::Kind::key:
      return open_.push_back(fmt::format("{}[{:?}]", parent, branch.text));
  }
}

}  // namespace topos::detail
