// Turns protobuf messages into a Graph. ONNX's own checker and schemas are not used: an installed
// library is often older than the models that it can nonetheless parse.

#include <functional>
#include <limits>
#include <set>
#include <span>

#include "io/formats/context.hpp"
#include "io/formats/limits.hpp"
#include "io/onnx/dtypes.hpp"
#include "io/onnx/external.hpp"
#include "io/onnx/functions.hpp"
#include "io/onnx/graph.hpp"
#include "io/onnx/narrow_values.hpp"
#include "io/onnx/operators/table.hpp"
#include "io/onnx/outline.hpp"

namespace topos::io::onnx {

namespace fs = std::filesystem;
using detail::fail;

namespace {

template <class Message>
Message parse(const fs::path& path, std::string_view kind) {
  InputFile file(path, Pipes::read);
  if (file.remaining() > std::numeric_limits<int>::max()) {
    file.fail("found {} bytes, but protobuf holds less than 2 GiB", file.remaining());
  }
  Message message;
  if (!message.ParseFromString(file.read_text(file.remaining()))) {
    file.fail(
        "expected an ONNX {}, but the file is truncated or of another kind, or its messages nest "
        "deeper than 100",
        kind);
  }
  return message;
}

/// Each number holds `width` bytes of the tensor in its own low bytes.
template <class Field>
Tensor from_numbers(const Field& numbers, const Stored& stored, std::size_t width) {
  if (numbers.size() * width != stored.bytes()) {
    fail("{}{} takes {} numbers, but {} are given", stored.dtype, stored.shape,
         stored.bytes() / width, numbers.size());
  }
  std::vector<std::byte> bytes;
  bytes.reserve(stored.bytes());
  for (const auto& number : numbers) {
    const auto low = std::as_bytes(std::span(&number, 1)).first(width);
    bytes.insert(bytes.end(), low.begin(), low.end());
  }
  return from_bytes(bytes, stored.dtype, stored.shape);
}

Tensor read_stored(const proto::TensorProto& tensor, const Stored& stored, std::size_t width,
                   ExternalData& external) {
  if (tensor.has_segment()) fail("a tensor in segments is not supported");
  if (tensor.data_location() == proto::TensorProto::EXTERNAL) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
    return external.read(entries, stored);
  }
  if (const std::string& raw = tensor.raw_data(); !raw.empty()) {
    if (raw.size() != stored.bytes()) {
      fail("{}{} takes {} bytes, but {} are given", stored.dtype, stored.shape, stored.bytes(),
           raw.size());
    }
    return from_bytes(std::as_bytes(std::span(raw)), stored.dtype, stored.shape);
  }
  switch (stored.dtype) {
    case DType::f32:
      return from_numbers(tensor.float_data(), stored, width);
    case DType::f64:
      return from_numbers(tensor.double_data(), stored, width);
    case DType::i64:
      return from_numbers(tensor.int64_data(), stored, width);
    case DType::u32:
    case DType::u64:
      return from_numbers(tensor.uint64_data(), stored, width);
    default:
      return from_numbers(tensor.int32_data(), stored, width);
  }
}

Tensor to_tensor(const proto::TensorProto& tensor, ExternalData& external) {
  const Shape shape = limited_shape({tensor.dims().begin(), tensor.dims().end()});
  const NarrowType* const narrow = narrow_type_of(tensor.data_type());
  if (narrow == nullptr) {
    const DType dtype = dtype_of(tensor.data_type());
    return read_stored(tensor, {dtype, shape}, size_of(dtype), external);
  }
  const Tensor packed = within(fmt::format("the bytes of {}{}", narrow->name, shape), [&] {
    return read_stored(tensor, {DType::u8, {packed_bytes(*narrow, shape.elements())}},
                       packed_bytes(*narrow, 1), external);
  });
  return unpack(*narrow, packed.to_bytes(), shape);
}

Attribute to_attribute(const proto::AttributeProto& attribute, ExternalData& external) {
  switch (attribute.type()) {
    case proto::AttributeProto::INT:
      return attribute.i();
    case proto::AttributeProto::FLOAT:
      return double{attribute.f()};
    case proto::AttributeProto::STRING:
      return attribute.s();
    case proto::AttributeProto::TENSOR:
      return to_tensor(attribute.t(), external);
    case proto::AttributeProto::INTS:
      return Integers(attribute.ints().begin(), attribute.ints().end());
    case proto::AttributeProto::FLOATS:
      return Reals(attribute.floats().begin(), attribute.floats().end());
    case proto::AttributeProto::STRINGS:
      return Words(attribute.strings().begin(), attribute.strings().end());
    default:
      fail("the type {} is not supported",
           proto::AttributeProto::AttributeType_Name(attribute.type()));
  }
}

Port to_port(const proto::ValueInfoProto& value) {
  if (!value.type().has_tensor_type()) fail("a sequence, map or optional is not supported");
  const auto& type = value.type().tensor_type();
  Port port{value.name(), carrier_of(type.elem_type())};
  if (!type.has_shape()) port.shape = {std::string(Port::kAnyAxes)};
  io::check_rank(type.shape().dim_size());
  for (const auto& dimension : type.shape().dim()) {
    const std::string& name = dimension.dim_param();
    if (dimension.has_dim_value() && dimension.dim_value() >= 0) {
      port.shape.emplace_back(dimension.dim_value());
    } else if (!name.empty() && name != "?" && name != Port::kAnyAxes) {
      port.shape.emplace_back(name);
    } else {
      port.shape.emplace_back(fmt::format("{}.{}", port.name, port.shape.size()));
    }
  }
  return port;
}

const NarrowType* declared_narrow_type(const proto::ValueInfoProto& value) {
  return narrow_type_of(value.type().tensor_type().elem_type());
}

/// The narrow type, if any, that a node casts to or holds a constant of.
const NarrowType* stated_narrow_type(const NodeOutline& node) {
  for (const auto& [name, value, body] : node.attributes) {
    if (name == "to") return narrow_type_of(value->i());
    if (value->has_t()) return narrow_type_of(value->t().data_type());
  }
  return nullptr;
}

void list_missing_operators(const GraphOutline& graph, std::set<std::string>& missing) {
  for (const NodeOutline& node : graph.nodes) {
    for (const AttributeOutline& attribute : node.attributes) {
      if (attribute.body) list_missing_operators(*attribute.body, missing);
    }
    const Operator* const op = find_operator(node.op);
    if (op == nullptr) {
      missing.insert(excerpt(node.op));
    } else if (node.opset < op->since) {
      missing.insert(fmt::format("{} at opset {} (expected {} or later)", excerpt(op->name),
                                 node.opset, op->since));
    }
  }
}

/// Comes before the checks of the graph, so that one message says all that a model needs.
void check_operators(const GraphOutline& graph) {
  std::set<std::string> missing;
  list_missing_operators(graph, missing);
  if (!missing.empty()) fail("these operators are not supported: {}", fmt::join(missing, ", "));
}

class GraphReader {
 public:
  /// A body has an `outer` graph.
  explicit GraphReader(ExternalData& external, GraphReader* outer = nullptr)
      : external_(external), outer_(outer) {}

  /// `release` hears of each initializer whose message is no longer needed.
  Graph read(const GraphOutline& outline, const std::function<void(int)>& release = {}) && {
    const proto::GraphProto& source = *outline.source;
    if (source.sparse_initializer_size() > 0) fail("sparse initializers are not supported");
    for (int i = 0; i < source.initializer_size(); ++i) {
      const std::string& name = outline.initializers[i];
      within("the initializer " + excerpt(name),
             [&] { add_initializer(name, source.initializer(i)); });
      if (release) release(i);
    }
    for (int i = 0; i < source.input_size(); ++i) {
      const std::string& name = outline.inputs[i];
      within("the input " + excerpt(name), [&] { add_input(name, source.input(i)); });
    }
    for (const NodeOutline& node : outline.nodes) within(node.label, [&] { add_node(node); });
    for (int i = 0; i < source.output_size(); ++i) {
      const std::string& name = outline.outputs[i];
      within("the output " + excerpt(name), [&] { add_output(name, source.output(i)); });
    }
    if (graph_.outputs.empty()) fail("expected a graph with an output, found none");
    return std::move(graph_);
  }

 private:
  void define(const std::string& name) {
    if (name.empty()) fail("expected a name, found none");
    // A body may hide any outer value but a weight, which products look up by its name.
    const GraphReader* model = this;
    while (model->outer_ != nullptr) model = model->outer_;
    if (!graph_.values.emplace(name, nullptr).second || model->graph_.initializers.contains(name))
      fail("the value {} is defined twice", excerpt(name));
  }

  void check_defined(const std::string& name) {
    if (graph_.values.contains(name)) return;
    if (outer_ == nullptr) fail("nothing defines the value {}", excerpt(name));
    outer_->check_defined(name);
    graph_.captures.insert(name);
    graph_.values[name] = outer_->graph_.values.at(name);
  }

  void add_initializer(const std::string& name, const proto::TensorProto& tensor) {
    define(name);
    graph_.initializers[name] = to_tensor(tensor, external_);
    graph_.values[name] = narrow_type_of(tensor.data_type());
  }

  /// Older models list their initializers among the inputs.
  void add_input(const std::string& name, const proto::ValueInfoProto& value) {
    if (graph_.initializers.contains(name)) return;
    define(name);
    if (outer_ != nullptr) return graph_.inputs.push_back({name});
    graph_.inputs.push_back(to_port(value));
    graph_.values[name] = declared_narrow_type(value);
  }

  void add_output(const std::string& name, const proto::ValueInfoProto& value) {
    graph_.outputs.push_back(outer_ != nullptr ? Port{name} : to_port(value));
    check_defined(name);
    const NarrowType* const declared = declared_narrow_type(value);
    const NarrowType* const found = graph_.values.at(name);
    if (outer_ != nullptr && found != nullptr)
      fail("the dtype {} is not supported as the output of a body", found->name);
    if (declared == found) return;
    if (found == nullptr)
      fail("it is declared as {}, but the graph gives another type", declared->name);
    fail("it is declared as another type, but the graph gives {}", found->name);
  }

  Attribute read_attribute(const AttributeOutline& attribute) {
    if (!attribute.body) return to_attribute(*attribute.value, external_);
    return std::make_shared<const Graph>(GraphReader(external_, this).read(*attribute.body));
  }

  void add_node(const NodeOutline& source) {
    Node node{source.label, find_operator(source.op), source.opset, source.inputs, source.outputs};
    for (const std::string& name : node.inputs) {
      if (!name.empty()) check_defined(name);
    }
    for (const AttributeOutline& attribute : source.attributes) {
      within("the attribute " + excerpt(attribute.name),
             [&] { node.attributes.emplace(attribute.name, read_attribute(attribute)); });
    }
    for (const std::string& name : node.outputs) {
      if (!name.empty()) define(name);
    }
    check_attributes(node);
    node.narrow = narrow_result_of(node, graph_, stated_narrow_type(source));
    for (const std::string& name : node.outputs) {
      if (!name.empty()) graph_.values[name] = node.narrow.type;
    }
    graph_.nodes.push_back(std::move(node));
  }

  ExternalData& external_;
  GraphReader* outer_;
  Graph graph_;
};

}  // namespace

Graph read_graph(const fs::path& path) {
  auto model = parse<proto::ModelProto>(path, "model");
  return within(path.string(), [&] {
    if (!model.has_graph()) fail("expected an ONNX model, but the file holds no graph");
    const Functions functions(model);
    GraphOutline outline = inline_functions(model, functions);
    check_operators(outline);
    sort_nodes(outline);
    // So that the weights are not all held twice.
    const auto release = [&](int weight) {
      proto::TensorProto().Swap(model.mutable_graph()->mutable_initializer(weight));
    };
    ExternalData external(path);
    return GraphReader(external).read(outline, release);
  });
}

Tensor read_tensor(const fs::path& path) {
  const auto tensor = parse<proto::TensorProto>(path, "tensor");
  return within(path.string(), [&] {
    if (!tensor.has_data_type()) fail("expected an ONNX tensor, but the file names no dtype");
    ExternalData external(path);
    return to_tensor(tensor, external);
  });
}

}  // namespace topos::io::onnx
