#include "io/onnx/define.hpp"

#include <algorithm>
#include <memory>

#include "io/formats/context.hpp"
#include "io/formats/file.hpp"
#include "io/models/networks.hpp"
#include "io/onnx/interpreter.hpp"
#include "io/onnx/operators/support.hpp"
#include "io/tracing/on_host.hpp"

namespace topos::io::onnx {

namespace {

class Importer {
 public:
  explicit Importer(const std::filesystem::path& path)
      : file_(path.string()),
        graph_(read_graph(path)),
        needs_(graph_),
        sparse_weights_(graph_.initializers) {}

  const Graph& graph() const { return graph_; }
  bool decides_shapes(const Port& input) const {
    return needs_.of(graph_, input.name) == Need::required;
  }

  NamedTensors trace(const NamedTensors& inputs) const {
    return within(file_, [&] {
      check_shape_inputs(inputs);
      check_narrow_inputs(inputs);
      return results(
          Interpreter(needs_, sparse_weights_).run(graph_, {inputs.begin(), inputs.end()}));
    });
  }

  /// Floating values lie between -1 and 1.
  Tensor generate(const Port& port, const Shape& shape, std::uint64_t seed) const {
    if (decides_shapes(port)) {
      detail::fail("{}: the input {} decides a shape, so it cannot be generated", file_,
                   excerpt(port.name));
    }
    const auto position = std::ranges::find(graph_.inputs, port.name, &Port::name);
    const Random random(Purpose::records, position - graph_.inputs.begin(), seed);
    if (!is_floating(port.dtype))
      return generate_input(port.dtype, shape, random, index_bound(port));
    const NarrowType* const narrow = graph_.values.at(port.name);
    if (narrow == nullptr) return generate_input(port.dtype, shape, random);
    const Tensor values = generate_input(DType::f32, shape, random);
    return compute_on_host([&] { return std::vector{narrowed(values, *narrow)}; }).front();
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
      if (const NarrowType* const type = graph_.values.at(name)) {
        require(is_value_of(input, *type),
                fmt::format("{}: the input {} has an element that is not a value of {}", file_,
                            excerpt(name), type->name));
      }
    }
  }

  NamedTensors results(const std::vector<Value>& values) const {
    NamedTensors named;
    auto value = values.begin();
    for (const Port& port : graph_.outputs) {
      const Tensor& result = named[port.name] = as_tensor(*value++);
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
        return shape[Call(node, {}, sparse_weights_).axis(0, shape.rank())];
      });
      shortest = std::min(shortest.value_or(rows), rows);
    }
    return std::min<std::int64_t>(shortest.value_or(kMask),
                                  std::numeric_limits<std::int32_t>::max());
  }

  std::string file_;
  Graph graph_;
  Needs needs_;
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
