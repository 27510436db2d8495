#include "io/onnx/needs.hpp"

#include <algorithm>
#include <ranges>

#include "io/onnx/operators/table.hpp"

namespace topos::io::onnx {

namespace {

const Graph& body_of(const Node& node, std::string_view attribute) {
  return *std::get<GraphRef>(node.attributes.find(attribute)->second);
}

/// Lists that do not match are refused when the node is traced.
std::string name_at(const std::vector<std::string>& names, std::size_t index) {
  return index < names.size() ? names[index] : "";
}

std::string name_at(const std::vector<Port>& ports, std::size_t index) {
  return index < ports.size() ? ports[index].name : "";
}

}  // namespace

Need Needs::of(const Graph& graph, const std::string& name) const {
  const auto found = needs_.find({&graph, name});
  return found != needs_.end() ? found->second : Need::none;
}

Need Needs::of(const Graph& graph, const Node& node) const {
  Need need = Need::none;
  for (const std::string& name : node.outputs) need = std::max(need, of(graph, name));
  return need;
}

bool Needs::raise(const Graph& graph, const std::string& name, Need need) {
  if (name.empty() || need <= of(graph, name)) return false;
  needs_[{&graph, name}] = need;
  return true;
}

void Needs::analyse(const Graph& graph) {
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (node.op->name == "If") {
      analyse_branches(graph, node);
    } else if (node.has_body()) {
      analyse_loop(graph, node);
    } else {
      for (std::size_t index = 0; index < node.inputs.size(); ++index) {
        const Use use = node.op->use_of(index);
        if (use != Use::form)
          raise(graph, node.inputs[index], use == Use::known ? Need::required : of(graph, node));
      }
    }
  }
}

void Needs::analyse_branches(const Graph& graph, const Node& node) {
  raise(graph, name_at(node.inputs, 0), std::max(of(graph, node), Need::welcome));
  for (const char* attribute : {"then_branch", "else_branch"}) {
    const Graph& branch = body_of(node, attribute);
    for (std::size_t i = 0; i < node.outputs.size(); ++i)
      raise(branch, name_at(branch.outputs, i), of(graph, node.outputs[i]));
    analyse(branch);
    for (const std::string& name : branch.captures) raise(graph, name, of(branch, name));
  }
}

// The node's inputs stand as its body's do. A Loop's body has one more output, the condition, and
// before its carried inputs it has the number of the step.
void Needs::analyse_loop(const Graph& graph, const Node& node) {
  const Graph& body = body_of(node, "body");
  const bool is_loop = node.op->name == "Loop";
  const std::size_t shift = is_loop ? 1 : 0;
  const std::int64_t others =
      is_loop ? 1 : std::get<std::int64_t>(node.attributes.find("num_scan_inputs")->second);
  const std::size_t carried =
      body.inputs.size() - std::clamp<std::int64_t>(others, 0, std::ssize(body.inputs));
  for (std::size_t i = 0; i < node.outputs.size(); ++i)
    raise(body, name_at(body.outputs, i + shift), of(graph, node.outputs[i]));
  if (is_loop) raise(body, name_at(body.outputs, 0), Need::welcome);

  // A Loop's condition is true in every step that runs.
  const auto is_required = [&](const Port& port) {
    return of(body, port.name) == Need::required &&
           !(is_loop && port.name == name_at(body.inputs, 1));
  };
  for (bool changed = true; changed;) {
    analyse(body);
    changed = false;
    for (std::size_t i = 0; i < carried; ++i) {
      const std::string& input = body.inputs[i + shift].name;
      changed |= raise(body, name_at(body.outputs, i), of(body, input));
    }
    if (of(graph, node) == Need::required || std::ranges::any_of(body.inputs, is_required)) {
      unrolled_.insert(&node);
      if (is_loop) changed |= raise(body, name_at(body.outputs, 0), Need::required);
    }
  }

  for (std::size_t i = 0; i < node.inputs.size(); ++i)
    raise(graph, node.inputs[i], of(body, name_at(body.inputs, i)));
  // With no step, the first carries are the results.
  for (std::size_t i = shift; i < carried; ++i)
    raise(graph, name_at(node.inputs, i + shift), of(graph, name_at(node.outputs, i - shift)));
  for (const std::string& name : body.captures) raise(graph, name, of(body, name));
  if (!is_loop) return;
  // The number of steps is the length of what they stack.
  const bool decides_shapes = unrolls(node) || body.outputs.size() > carried;
  for (const std::size_t i : {0, 1})
    raise(graph, name_at(node.inputs, i), decides_shapes ? Need::required : Need::welcome);
}

}  // namespace topos::io::onnx
