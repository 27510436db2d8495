// Runs a graph's nodes in order while a trace is open. The nodes that a shape depends on are
// computed on the host then and there; all others are recorded.

#include "io/onnx/define.hpp"

#include <algorithm>
#include <memory>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "io/formats/file.hpp"
#include "io/models/random.hpp"
#include "io/onnx/context.hpp"
#include "io/onnx/host.hpp"
#include "io/onnx/operators/call.hpp"
#include "io/onnx/operators/table.hpp"

namespace topos::io::onnx {

namespace {

using Names = std::unordered_set<std::string>;
using Values = std::unordered_map<std::string, Tensor>;

/// More would be a tensor program of its own, run on the host at every call.
constexpr std::int64_t kLargestShapeInput = 1024;

bool defines_any(const Node& node, const Names& names) {
  return std::ranges::any_of(node.outputs, [&](const auto& name) { return names.contains(name); });
}

/// The values whose elements must be known while the graph is traced.
Names find_needed_early(const Graph& graph) {
  Names needed;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const bool early = defines_any(node, needed);
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const Use use = node.op->use_of(index);
      if (use == Use::known || (early && use == Use::data)) needed.insert(node.inputs[index]);
    }
    needed.erase("");
  }
  return needed;
}

class Importer {
 public:
  explicit Importer(const std::filesystem::path& path)
      : file_(path.string()),
        graph_(read_graph(path)),
        needed_early_(find_needed_early(graph_)),
        sparse_weights_(graph_.initializers) {}

  const Graph& graph() const { return graph_; }
  bool decides_shapes(const Port& input) const { return needed_early_.contains(input.name); }

  NamedTensors trace(const NamedTensors& inputs) const {
    return within(file_, [&] {
      check_shape_inputs(inputs);
      check_narrow_inputs(inputs);
      Values values(graph_.initializers.begin(), graph_.initializers.end());
      values.insert(inputs.begin(), inputs.end());
      for (const Node& node : graph_.nodes) within(node.label, [&] { apply(node, values); });
      return results(values);
    });
  }

  /// Floating values lie between -1 and 1.
  Tensor generate(const Port& port, const Shape& shape, std::uint64_t seed) const {
    if (decides_shapes(port)) {
      detail::fail("{}: the input {} decides a shape, so it cannot be generated", file_,
                   excerpt(port.name));
    }
    const auto position = std::ranges::find(graph_.inputs, port.name, &Port::name);
    Random random(Purpose::records, position - graph_.inputs.begin(), seed);
    if (is_floating(port.dtype)) {
      std::vector<float> values(shape.elements());
      std::ranges::generate(values, [&] { return 2 * random.uniform() - 1; });
      const NarrowType* const narrow = graph_.narrow.type_of(port.name);
      if (narrow == nullptr) return cast_on_host(tensor(values, shape), port.dtype);
      return compute_on_host([&] { return std::vector{narrowed(tensor(values, shape), *narrow)}; })
          .front();
    }
    const std::int32_t bound = index_bound(port);
    std::vector<std::int32_t> values(shape.elements());
    std::ranges::generate(values, [&] { return random.below(bound); });
    return cast_on_host(tensor(values, shape), port.dtype);
  }

 private:
  void check_shape_inputs(const NamedTensors& inputs) const {
    for (const Port& port : graph_.inputs) {
      const std::int64_t elements = inputs.at(port.name).shape().elements();
      if (decides_shapes(port) && elements > kLargestShapeInput) {
        detail::fail("the input {} decides a shape, so it may have {} elements, but it has {}",
                     excerpt(port.name), kLargestShapeInput, elements);
      }
    }
  }

  void check_narrow_inputs(const NamedTensors& inputs) const {
    for (const auto& [name, input] : inputs) {
      if (const NarrowType* const type = graph_.narrow.type_of(name)) {
        require(is_value_of(input, *type),
                fmt::format("{}: the input {} has an element that is not a value of {}", file_,
                            excerpt(name), type->name));
      }
    }
  }

  void apply(const Node& node, Values& values) const {
    std::vector<std::optional<Tensor>> inputs(node.inputs.size());
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (!node.inputs[index].empty()) inputs[index] = values.at(node.inputs[index]);
    }
    Call call(node, graph_.opset, std::move(inputs), sparse_weights_);
    const auto lower = [&] {
      std::vector<Tensor> results = node.op->lower(call).tensors;
      if (node.narrow.wraps) results.front() = narrowed(results.front(), *node.narrow.type);
      return results;
    };
    const std::vector<Tensor> outputs =
        defines_any(node, needed_early_) ? compute_on_host(lower) : lower();
    call.check_all_understood(outputs.size());
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (call.wants_output(index)) values[node.outputs[index]] = outputs[index];
    }
  }

  NamedTensors results(const Values& values) const {
    NamedTensors named;
    for (const Port& port : graph_.outputs) {
      const Tensor& result = named[port.name] = values.at(port.name);
      if (result.dtype() != port.dtype) {
        detail::fail("the output {} is declared as {}, but the graph gives {}", excerpt(port.name),
                     port.dtype, result.dtype());
      }
    }
    return named;
  }

  /// The rows of the shortest table that `port` picks from. Any other integer input is taken for a
  /// mask, and gets zeros and ones.
  std::int32_t index_bound(const Port& port) const {
    constexpr std::int64_t kMask = 2;
    std::optional<std::int64_t> shortest;
    for (const Node& node : graph_.nodes) {
      if (node.op->name != "Gather" || node.inputs.size() != 2 || node.inputs[1] != port.name) {
        continue;
      }
      const auto table = graph_.initializers.find(node.inputs[0]);
      if (table == graph_.initializers.end()) continue;
      const Shape& shape = table->second.shape();
      const std::int64_t rows = within(file_ + ": " + node.label, [&] {
        return shape[Call(node, graph_.opset, {}, sparse_weights_).axis(0, shape.rank())];
      });
      shortest = std::min(shortest.value_or(rows), rows);
    }
    return std::min<std::int64_t>(shortest.value_or(kMask),
                                  std::numeric_limits<std::int32_t>::max());
  }

  std::string file_;
  Graph graph_;
  Names needed_early_;
  SparseWeights sparse_weights_;
};

}  // namespace

ModelDefinition define_model(const std::filesystem::path& path) {
  const auto importer = std::make_shared<const Importer>(path);
  const Graph& graph = importer->graph();
  ModelDefinition definition{
      .inputs = graph.inputs,
      .outputs = graph.outputs,
      .weights = {graph.initializers.begin(), graph.initializers.end()},
      .function = [importer](const NamedTensors& inputs) { return importer->trace(inputs); },
      .generate = [importer](const Port& port, const Shape& shape,
                             std::uint64_t seed) { return importer->generate(port, shape, seed); },
  };
  for (const Port& port : graph.inputs) {
    if (importer->decides_shapes(port)) definition.shape_inputs.push_back(port.name);
  }
  return definition;
}

}  // namespace topos::io::onnx
