#include "io/onnx/interpreter.hpp"

#include <algorithm>

#include "core/tensor/state.hpp"
#include "io/formats/context.hpp"
#include "io/formats/limits.hpp"
#include "io/onnx/operators/support.hpp"
#include "io/tracing/on_host.hpp"

namespace topos::io::onnx {

namespace {

/// It bounds the time and the size of a trace in which loops are unrolled.
constexpr std::int64_t kMostBodies = 1 << 14;
/// Of a value that is computed while the graph is traced.
constexpr std::int64_t kMostEarlyElements = 1 << 22;

std::span<Tensor> tensors_of(Value& value) {
  auto* const sequence = std::get_if<Sequence>(&value);
  return sequence != nullptr ? std::span(*sequence) : std::span(&std::get<Tensor>(value), 1);
}

bool has_only_small_known_inputs(const Node& node, Interpreter::Values& values) {
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    if (node.inputs[index].empty() || node.op->use_of(index) == Use::form) continue;
    for (const Tensor& tensor : tensors_of(values.at(node.inputs[index]))) {
      if (detail::is_traced(tensor) || tensor.shape().elements() > kLargestShapeInput) return false;
    }
  }
  return true;
}

/// Gives nothing if one of them is too large.
std::optional<std::vector<Value>> values_on_host(detail::FunctionRef<std::vector<Value>()> work) {
  std::vector<Value> values;
  bool fits = true;
  const std::vector<Tensor> computed = compute_on_host([&] {
    values = work();
    std::vector<Tensor> all;
    for (Value& value : values) std::ranges::copy(tensors_of(value), std::back_inserter(all));
    std::int64_t room = kMostEarlyElements;
    fits = std::ranges::all_of(all, [&](const Tensor& x) {
      return !detail::is_traced(x) || (room -= x.shape().elements()) >= 0;
    });
    return fits ? all : std::vector<Tensor>();
  });
  if (!fits) return std::nullopt;
  auto next = computed.begin();
  for (Value& value : values) {
    for (Tensor& tensor : tensors_of(value)) tensor = *next++;
  }
  return values;
}

}  // namespace

std::vector<Value> Interpreter::run(const Graph& graph, Values values) {
  values.insert(graph.initializers.begin(), graph.initializers.end());
  for (const Node& node : graph.nodes) within(node.label, [&] { apply(graph, node, values); });
  return map_to_vector(graph.outputs, [&](const Port& port) { return values.at(port.name); });
}

std::vector<Value> Interpreter::run_body(const Graph& body, std::vector<Value> inputs,
                                         const Values& outer) {
  if (++bodies_run_ > kMostBodies)
    fail("unrolling more than {} steps of loops is not supported", kMostBodies);
  if (body.inputs.size() != inputs.size())
    fail("expected a body with {} inputs, found {}", inputs.size(), body.inputs.size());
  Values values;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    values[body.inputs[i].name] = std::move(inputs[i]);
  for (const std::string& name : body.captures) values[name] = outer.at(name);
  return run(body, std::move(values));
}

void Interpreter::apply(const Graph& graph, const Node& node, Values& values) {
  std::vector<std::optional<Value>> inputs(node.inputs.size());
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (!node.inputs[index].empty()) inputs[index] = values.at(node.inputs[index]);
  }
  const auto run_inner = [&](const Graph& body, std::vector<Value> given) {
    return run_body(body, std::move(given), values);
  };
  Call call(node, std::move(inputs), sparse_weights_, {run_inner, needs_.unrolls(node)});
  const auto lower = [&] {
    std::vector<Value> results = node.op->lower(call).values;
    if (node.narrow.wraps)
      results.front() = narrowed(as_tensor(results.front()), *node.narrow.type);
    for (Value& result : results) {
      for (const Tensor& tensor : tensors_of(result)) io::check_rank(tensor.rank());
    }
    return results;
  };
  // A body's own nodes decide for it.
  const Need need = node.has_body() ? Need::none : needs_.of(graph, node);
  const bool is_early = need == Need::required ||
                        (need == Need::welcome && has_only_small_known_inputs(node, values));
  std::optional<std::vector<Value>> early = is_early ? values_on_host(lower) : std::nullopt;
  if (!early && need == Need::required)
    fail("a shape depends on its result, which may therefore have at most {} elements",
         kMostEarlyElements);
  const std::vector<Value> outputs = early ? std::move(*early) : lower();
  call.check_all_understood(outputs.size());
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (call.wants_output(index)) values[node.outputs[index]] = outputs[index];
  }
}

}  // namespace topos::io::onnx
