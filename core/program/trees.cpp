#include <algorithm>

#include "core/tensor/fail.hpp"
#include "core/tensor/state.hpp"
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

std::vector<Tensor> map_leaves(std::string_view operation, std::span<const Leaves> trees,
                               const std::function<Tensor(std::size_t)>& make) {
  std::vector<Tensor> leaves = trees.front().tensors;
  for (const Leaves& other : trees) {
    if (other.structure != trees.front().structure) {
      fail("{}: the trees differ in a vector's size or a map's keys ({} leaves and {})", operation,
           leaves.size(), other.tensors.size());
    }
  }
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (form_of(leaves[i]).is_pattern()) {
      for (const Leaves& other : trees) check_same_pattern(operation, leaves[i], other.tensors[i]);
      continue;
    }
    const Tensor old = std::exchange(leaves[i], make(i));
    if (i > 0 && form_of(leaves[i - 1]).is_pattern() && leaves[i].shape() != old.shape()) {
      fail("{}: a sparse matrix has values of the shape {}, but the function gave {}", operation,
           old.shape(), leaves[i].shape());
    }
  }
  return leaves;
}

}  // namespace topos::detail
