#include "core/control/reports.hpp"
#include "core/dispatch/site.hpp"
#include "core/ops/support.hpp"
#include "core/program/scopes.hpp"
#include "topos/transforms.hpp"

namespace topos::detail {

Returned vmap_call(const Call& call, const LeafCounts& counts,
                   const std::vector<std::optional<int>>& axes, std::optional<ScopeId> map) {
  if (!axes.empty() && axes.size() != counts.size())
    fail("vmap: there are {} axes for {} arguments", axes.size(), counts.size());
  std::vector<std::optional<int>> leaf_axes;
  for (std::size_t i = 0; i < counts.size(); ++i)
    leaf_axes.insert(leaf_axes.end(), counts[i], axes.empty() ? 0 : axes[i]);

  std::vector<Form> forms = forms_of(call.arguments.tensors);
  const auto name = [&](std::size_t leaf) { return "argument" + call.argument_paths()[leaf]; };
  Flags mapped(forms.size());
  std::optional<std::size_t> first;
  std::int64_t batch_size = 0;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    if (!leaf_axes[i]) continue;
    int& axis = *leaf_axes[i];
    const Shape& shape = forms[i].shape;
    if (forms[i].is_pattern()) fail("vmap: {} is sparse, so it must be unmapped", name(i));
    if (axis < -shape.rank() || axis >= shape.rank())
      fail("vmap: {} is {}, which has no axis {}", name(i), forms[i], axis);
    if (axis < 0) axis += shape.rank();
    if (first && shape[axis] != batch_size)
      fail("vmap: {} has a batch size of {}, but {} has {}", name(i), shape[axis], name(*first),
           batch_size);
    first = first.value_or(i);
    batch_size = shape[axis];
    mapped[i] = true;
    forms[i] = without_axis(forms[i], axis);
  }
  if (!first) fail("vmap: no argument is mapped, so the batch size is unknown");

  std::optional<OpenScope> scope;
  if (map) scope.emplace(*map, Form{DType::i64, {batch_size}});
  const TracedCall traced = trace_call(call, forms);
  traced.check_dense_results("vmap");
  const auto whole_batch = [&] {
    std::vector<Tensor> arguments = call.arguments.tensors;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (mapped[i]) arguments[i] = move_axis(arguments[i], *leaf_axes[i], 0);
    }
    return map_batch(with_one_emission_a_site(without_calls(traced.closed)), arguments, mapped,
                     {batch_size, map});
  };
  return {as_one_operation_of_many(whole_batch), traced.skeleton};
}

}  // namespace topos::detail
