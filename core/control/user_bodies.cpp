// Traces and checks what a user hands to a construct.

#include <algorithm>

#include "core/control/support.hpp"

namespace topos::detail {

TreeForms TreeForms::item(std::size_t position) const {
  const std::string prefix = fmt::format("[{}]", position);
  TreeForms inner;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (!paths[i].starts_with(prefix)) continue;
    inner.forms.push_back(forms[i]);
    inner.paths.push_back(paths[i].substr(prefix.size()));
  }
  return inner;
}

void TreeForms::check(std::string_view operation, const TreeForms& found, std::string_view noun,
                      std::string_view source) const {
  if (found.paths != paths) {
    for (const std::string& path : found.paths) {
      if (std::ranges::count(paths, path) == 0)
        fail("{}: there is {}{}, but not {}{}", operation, noun, path, source, path);
    }
    for (const std::string& path : paths) {
      if (std::ranges::count(found.paths, path) == 0)
        fail("{}: there is {}{}, but not {}{}", operation, source, path, noun, path);
    }
    fail("{}: {} has its leaves in another order than {}", operation, noun, source);
  }
  for (std::size_t i = 0; i < forms.size(); ++i) {
    if (found.forms[i].dtype == forms[i].dtype && found.forms[i].shape == forms[i].shape) continue;
    fail("{}: {}{} is {}, but {}{} is {}", operation, noun, paths[i], found.forms[i], source,
         paths[i], forms[i]);
  }
}

void TreeForms::check_dense(std::string_view operation, std::string_view noun) const {
  for (std::size_t i = 0; i < forms.size(); ++i) {
    if (!forms[i].is_pattern()) continue;
    fail("{}: {}{} belongs to a SparseTensor; capture the matrix, and pass its values() instead",
         operation, noun, paths[i]);
  }
}

void TreeForms::check_floating(std::string_view operation, std::string_view noun) const {
  check_dense(operation, noun);
  for (std::size_t i = 0; i < forms.size(); ++i) {
    if (!is_floating(forms[i].dtype))
      fail("{}: {}{} is {}; expected a floating dtype", operation, noun, paths[i], forms[i]);
  }
}

TreeForms argument_tree(const Call& call) {
  return {forms_of(call.arguments.tensors), call.argument_paths()};
}

TreeForms tree_forms(const Labelled& tree) { return {forms_of(tree.tensors), tree.paths}; }

UserBody::UserBody(const Call& call, const std::vector<Form>& forms) {
  const TracedCall traced = trace_call(call, forms, &returned);
  closed = without_calls(traced.closed);
  results = {output_forms(*closed.program), traced.names.results};
}

Tensor checked_scalar(std::string_view operation, std::string_view noun, const Tensor& value,
                      std::int64_t most) {
  if (value.rank() != 0 || !is_integer(value.dtype()))
    fail("{}: {} is {}; expected an integer scalar", operation, noun, form_of(value));
  const Tensor wide = saturated_i64(value);
  require_scalar(
      {fmt::format("expected 0 to {}", most), std::string(operation), fmt::format("{} is", noun)},
      (wide >= 0) & (wide <= most), wide);
  return clamp(wide, 0, most);
}

Tensor one_bool(std::string_view operation, std::string_view noun, const Tensor& value) {
  if (value.dtype() != DType::boolean || value.shape().elements() != 1) {
    fail("{}: {} is {}; expected one bool (use all or any, or vmap for one in each batch element)",
         operation, noun, form_of(value));
  }
  return reshape(value, {});
}

}  // namespace topos::detail
