#pragma once

// An ONNX file as plain data. Nothing that takes it knows protobuf.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "io/onnx/narrow.hpp"
#include "topos/model.hpp"

namespace topos::io::onnx {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;
using Words = std::vector<std::string>;

struct Graph;
using GraphRef = std::shared_ptr<const Graph>;
using Attribute =
    std::variant<std::int64_t, double, std::string, Tensor, Integers, Reals, Words, GraphRef>;

using Sequence = std::vector<Tensor>;
/// What a name stands for while a graph is traced.
using Value = std::variant<Tensor, Sequence>;

struct Operator;

struct NarrowResult {
  /// Null unless the node's outputs have a narrow type.
  const NarrowType* type = nullptr;
  /// True if arithmetic on the carriers can leave that type's range.
  bool wraps = false;
};

struct Node {
  /// For messages: its name or number, and its operator.
  std::string label;
  const Operator* op = nullptr;
  /// The model's, or that of the function in which the node was written.
  int opset = 0;
  /// An optional input or output that is left out has the name "".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  NarrowResult narrow;

  bool has_body() const {
    return std::ranges::any_of(attributes, [](const auto& attribute) {
      return std::holds_alternative<GraphRef>(attribute.second);
    });
  }
};

/// Every value is defined once, before it is used. The ports of a body have only names.
struct Graph {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  NamedTensors initializers;
  std::vector<Node> nodes;
  /// Each value that it defines or captures, with its narrow type or else null.
  std::unordered_map<std::string, const NarrowType*> values;
  /// The values of the enclosing graph that a body reads, at any depth.
  std::set<std::string> captures;
};

/// Throws InputError for a file that is malformed, or has operators, attributes or dtypes that are
/// unsupported.
Graph read_graph(const std::filesystem::path& path);

/// Reads a file that holds one TensorProto.
Tensor read_tensor(const std::filesystem::path& path);

}  // namespace topos::io::onnx
