#pragma once

// An ONNX file as plain data. Only read.cpp knows protobuf.

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "topos/io.hpp"

namespace topos::io::onnx {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;
using Attribute = std::variant<std::int64_t, double, std::string, Tensor, Integers, Reals>;

struct Operator;

struct Node {
  /// For messages: its name or number, and its operator.
  std::string label;
  const Operator* op = nullptr;
  /// An optional input or output that is left out has the name "".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

/// Every value is defined once, before it is used.
struct Graph {
  int opset = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  NamedTensors initializers;
  std::vector<Node> nodes;
};

/// Throws InputError for a file that is malformed, or has operators or dtypes that are unsupported.
Graph read_graph(const std::filesystem::path& path);

/// Reads a file that holds one TensorProto.
Tensor read_tensor(const std::filesystem::path& path);

}  // namespace topos::io::onnx
