#include "core/program/traced_call.hpp"

#include <algorithm>

#include "core/program/trace.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {

std::vector<Form> forms_of(const std::vector<Tensor>& tensors) {
  return map_to_vector(tensors, form_of);
}

bool PatternFacts::hold_for(std::span<const Tensor> arguments) const {
  const Tensor& pattern = arguments[argument];
  const auto is_same = [&](std::size_t other) {
    return is_same_pattern(pattern, arguments[other]);
  };
  return (!entries || *entries == read_entries(pattern)) &&
         (!fixed || is_same_pattern(pattern, *fixed)) && std::ranges::all_of(equals, is_same);
}

void TracedCall::check_dense_results(std::string_view operation) const {
  const Program& program = *closed.program;
  for (std::size_t i = 0; i < program.outputs.size(); ++i) {
    if (!program.forms[program.outputs[i]].is_pattern()) continue;
    fail("{}: the result{} belongs to a SparseTensor; return its values() instead", operation,
         names.results[i]);
  }
}

TracedCall trace_call(const Call& call, const std::vector<Form>& forms, Returned* returned) {
  const std::vector<Tensor>& given = call.arguments.tensors;
  Trace trace;
  std::vector<Tensor> variables;
  std::vector<std::shared_ptr<TracedPattern>> patterns;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    std::shared_ptr<TracedPattern> pattern;
    if (forms[i].is_pattern())
      pattern = patterns.emplace_back(std::make_shared<TracedPattern>(given[i], i));
    variables.push_back(trace.add_argument(forms[i], std::move(pattern)));
  }
  Call::Traced result = call.run(std::move(variables));
  if (returned != nullptr) *returned = result.returned;

  TracedCall traced{prune(trace.finish(result.returned.tensors)),
                    {call.argument_paths(), std::move(result.result_paths)},
                    std::move(result.returned.skeleton)};
  traced.is_captive = std::ranges::any_of(traced.closed.constants, is_traced);
  for (const std::shared_ptr<TracedPattern>& pattern : patterns) {
    PatternFacts facts{.argument = pattern->position, .equals = pattern->equals};
    if (pattern->is_counted) facts.entries = read_entries(pattern->given);
    if (pattern->is_fixed) facts.fixed = example_of(pattern->given);
    traced.is_captive = traced.is_captive || pattern->is_captive;
    traced.facts.push_back(std::move(facts));
  }
  return traced;
}

}  // namespace topos::detail
