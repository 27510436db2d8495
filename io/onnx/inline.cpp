// Replaces each call of a model's own function by that function's nodes.

#include <unordered_map>

#include "io/formats/context.hpp"
#include "io/formats/file.hpp"
#include "io/onnx/functions.hpp"
#include "io/onnx/operators/table.hpp"

namespace topos::io::onnx {

namespace {

/// Of calls and bodies within each other.
constexpr int kDeepestNesting = 64;
/// Of all that the calls of one model expand to.
constexpr std::int64_t kMostInlinedNodes = 1 << 18;
constexpr std::size_t kMostInlinedBytes = std::size_t{1} << 30;

using NodeMessages = google::protobuf::RepeatedPtrField<proto::NodeProto>;

struct Scope;

/// An attribute's value, and where it was written: that is where a graph finds its names.
struct Binding {
  const proto::AttributeProto* value;
  const Scope* scope;
};

/// One call of a function, or the model's own graph with its bodies.
struct Frame {
  int opset = 0;
  /// Both are null for the model.
  const Function* function = nullptr;
  const Frame* caller = nullptr;
  /// The label of the model's own node that led here.
  std::string origin;
  std::map<std::string, Binding> attributes;
};

/// A function's nodes, or a graph.
struct Scope {
  const Frame& frame;
  /// Set for a body.
  const Scope* outer = nullptr;
  /// What the values that it defines are called in the outline. The model's keep their names.
  std::unordered_map<std::string, std::string> names;
};

/// Nothing for a reference to an attribute that was left out, and that has no default.
std::optional<Binding> resolved(const proto::AttributeProto& attribute, const Scope& scope) {
  const std::string& name = attribute.ref_attr_name();
  if (name.empty()) return Binding{&attribute, &scope};
  const Frame& frame = scope.frame;
  if (frame.function == nullptr || !frame.function->attributes.contains(name)) {
    detail::fail("the attribute {} refers to {}, which no enclosing function takes",
                 excerpt(attribute.name()), excerpt(name));
  }
  const auto found = frame.attributes.find(name);
  return found != frame.attributes.end() ? std::optional(found->second) : std::nullopt;
}

std::string label_of(const proto::NodeProto& node, int position, const Frame& frame) {
  const std::string name = node.name().empty() ? std::to_string(position) : excerpt(node.name());
  // Any other name is the model's own text.
  const bool is_operator = find_operator(node.op_type()) != nullptr;
  std::string label =
      fmt::format("node {} ({})", name, is_operator ? node.op_type() : excerpt(node.op_type()));
  if (frame.function == nullptr) return label;
  return fmt::format("{}: the function {}: {}", frame.origin,
                     excerpt(frame.function->source->name()), label);
}

class Inliner {
 public:
  Inliner(const proto::ModelProto& model, const Functions& functions)
      : functions_(functions), model_{.opset = standard_opset(model.opset_import()).value_or(0)} {}

  GraphOutline outline(const proto::GraphProto& graph) && { return graph_of(graph, {model_}, 0); }

 private:
  GraphOutline graph_of(const proto::GraphProto& source, const Scope& outer, int depth) {
    GraphOutline graph{&source};
    for (const auto& tensor : source.initializer()) graph.initializers.push_back(tensor.name());
    for (const auto& value : source.input()) graph.inputs.push_back(value.name());
    for (const auto& value : source.output()) graph.outputs.push_back(value.name());
    Scope scope{outer.frame, &outer};
    if (scope.frame.function != nullptr) {
      Words defined = graph.initializers;
      defined.insert(defined.end(), graph.inputs.begin(), graph.inputs.end());
      name_anew(std::move(defined), source.node(), scope);
    }
    for (Words* names : {&graph.initializers, &graph.inputs, &graph.outputs}) {
      for (std::string& name : *names) name = name_in(scope, name);
    }
    add_nodes(source.node(), scope, depth, graph.nodes);
    return graph;
  }

  /// Gives `defined` and the outputs of `nodes` names that no other scope has.
  void name_anew(Words defined, const NodeMessages& nodes, Scope& scope) {
    for (const proto::NodeProto& node : nodes)
      defined.insert(defined.end(), node.output().begin(), node.output().end());
    ++scopes_;
    for (const std::string& name : defined)
      scope.names.emplace(name, fmt::format("{} of call {}", name, scopes_));
  }

  std::string name_in(const Scope& scope, const std::string& name) {
    const Function* const function = scope.frame.function;
    if (name.empty() || function == nullptr) return name;
    for (const Scope* each = &scope; each != nullptr; each = each->outer) {
      if (const auto found = each->names.find(name); found != each->names.end()) {
        spend(0, found->second.size());
        return found->second;
      }
    }
    detail::fail("the function {}: nothing defines the value {}", excerpt(function->source->name()),
                 excerpt(name));
  }

  void add_nodes(const NodeMessages& sources, const Scope& scope, int depth,
                 std::vector<NodeOutline>& nodes) {
    if (depth > kDeepestNesting)
      detail::fail("functions and bodies nest more than {} deep", kDeepestNesting);
    for (int position = 0; position < sources.size(); ++position) {
      const proto::NodeProto& source = sources[position];
      NodeOutline node{label_of(source, position, scope.frame),
                       qualified(source.domain(), source.op_type()), scope.frame.opset};
      if (calls_open_ > 0) spend(1, node.label.size() + source.ByteSizeLong());
      for (const std::string& name : source.input()) node.inputs.push_back(name_in(scope, name));
      for (const std::string& name : source.output()) node.outputs.push_back(name_in(scope, name));
      const auto attributes = within(node.label, [&] { return attributes_of(source, scope); });
      if (const Function* const function = functions_.called_by(source)) {
        const bool is_outermost = scope.frame.function == nullptr;
        add_call({.function = function,
                  .caller = &scope.frame,
                  .origin = is_outermost ? node.label : scope.frame.origin,
                  .attributes = attributes},
                 node, depth + 1, nodes);
        continue;
      }
      for (const auto& [name, binding] : attributes)
        node.attributes.push_back(attribute_of(name, binding, depth + 1));
      nodes.push_back(std::move(node));
    }
  }

  static std::map<std::string, Binding> attributes_of(const proto::NodeProto& node,
                                                      const Scope& scope) {
    std::map<std::string, Binding> attributes;
    for (const proto::AttributeProto& attribute : node.attribute()) {
      const std::optional<Binding> binding = resolved(attribute, scope);
      if (binding && !attributes.emplace(attribute.name(), *binding).second)
        detail::fail("the attribute {}: it is given twice", excerpt(attribute.name()));
    }
    return attributes;
  }

  AttributeOutline attribute_of(const std::string& name, const Binding& binding, int depth) {
    const auto& [value, scope] = binding;
    // One that is given by reference is no part of its node's own bytes.
    if (calls_open_ > 0) spend(0, value->ByteSizeLong());
    if (value->type() != proto::AttributeProto::GRAPH) return {name, value};
    return {name, value, std::make_unique<GraphOutline>(graph_of(value->g(), *scope, depth))};
  }

  void add_call(Frame frame, const NodeOutline& call, int depth, std::vector<NodeOutline>& nodes) {
    const proto::FunctionProto& source = *frame.function->source;
    within(call.label, [&] {
      check_call(frame, call);
      frame.opset = standard_opset(source.opset_import()).value_or(frame.caller->opset);
    });
    Scope scope{frame};
    for (const auto& [name, preset] : frame.function->attributes) {
      if (preset) frame.attributes.emplace(name, Binding{&*preset, &scope});
    }
    name_anew({}, source.node(), scope);
    for (int i = 0; i < source.input_size(); ++i) {
      const std::string given = i < std::ssize(call.inputs) ? call.inputs[i] : "";
      spend(0, source.input(i).size() + given.size() + 1);
      if (!scope.names.emplace(source.input(i), given).second)
        detail::fail("{}: the value {} is defined twice", call.label, excerpt(source.input(i)));
    }

    ++calls_open_;
    add_nodes(source.node(), scope, depth, nodes);
    --calls_open_;
    // A function may return one of its inputs, or one value twice.
    for (int i = 0; i < std::ssize(call.outputs); ++i) {
      if (call.outputs[i].empty()) continue;
      spend(0, sizeof(NodeOutline) + call.label.size());
      nodes.push_back({call.label,
                       "Identity",
                       kNewestOpset,
                       {name_in(scope, source.output(i))},
                       {call.outputs[i]}});
    }
  }

  static void check_call(const Frame& frame, const NodeOutline& call) {
    const proto::FunctionProto& source = *frame.function->source;
    for (const Frame* outer = frame.caller; outer != nullptr; outer = outer->caller) {
      if (outer->function == frame.function)
        detail::fail("the function {} calls itself", excerpt(source.name()));
    }
    if (std::ssize(call.inputs) > source.input_size() ||
        std::ssize(call.outputs) > source.output_size()) {
      detail::fail("the function has {} inputs and {} outputs, but is called with {} and {}",
                   source.input_size(), source.output_size(), call.inputs.size(),
                   call.outputs.size());
    }
    for (const auto& [name, binding] : frame.attributes) {
      if (!frame.function->attributes.contains(name))
        detail::fail("the function has no attribute {}", excerpt(name));
    }
  }

  void spend(std::int64_t nodes, std::size_t bytes) {
    nodes_ += nodes;
    bytes_ += bytes;
    if (nodes_ > kMostInlinedNodes || bytes_ > kMostInlinedBytes) {
      detail::fail("the calls of the model's functions expand to more than {} nodes or {} bytes",
                   kMostInlinedNodes, kMostInlinedBytes);
    }
  }

  const Functions& functions_;
  Frame model_;
  int calls_open_ = 0;
  std::int64_t scopes_ = 0;
  /// What calls have expanded to so far.
  std::int64_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

GraphOutline inline_functions(const proto::ModelProto& model, const Functions& functions) {
  return Inliner(model, functions).outline(model.graph());
}

}  // namespace topos::io::onnx
