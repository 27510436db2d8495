#include "core/ops/entrywise.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "topos/tree.hpp"

namespace topos::detail {

std::vector<Tensor> map_leaves(std::string_view operation, std::span<const Leaves> trees,
                               const std::function<Tensor(std::span<const Tensor>)>& make) {
  const std::vector<Tensor>& first = trees.front().tensors;
  for (const Leaves& other : trees) {
    if (other.structure != trees.front().structure) {
      fail("{}: the trees differ in a vector's size or a map's keys ({} leaves and {})", operation,
           first.size(), other.tensors.size());
    }
  }
  std::vector<Tensor> leaves = first;
  for (std::size_t i = 0; i < first.size(); ++i) {
    auto each = map_to_vector(trees, [&](const Leaves& tree) { return tree.tensors[i]; });
    if (form_of(first[i]).is_pattern()) {
      for (const Tensor& other : each) check_same_pattern(operation, first[i], other);
    } else if (i > 0 && form_of(first[i - 1]).is_pattern()) {
      const auto made = [&](std::span<const Tensor> values) { return std::vector{make(values)}; };
      leaves[i] = on_entries(operation, first[i - 1], std::move(each), made).front();
    } else {
      leaves[i] = make(each);
    }
  }
  return leaves;
}

}  // namespace topos::detail
