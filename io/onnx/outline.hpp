#pragma once

// The wiring of an ONNX model, with each call of its own functions replaced by that function's
// nodes. It points into the model's messages for everything else.

#include <memory>
#include <string>
#include <vector>

#include <onnx/onnx_pb.h>

#include "io/onnx/graph.hpp"

namespace topos::io::onnx {

namespace proto = ::ONNX_NAMESPACE;

class Functions;
struct GraphOutline;

struct AttributeOutline {
  std::string name;
  /// No reference, but what it stands for. Its own name may be another.
  const proto::AttributeProto* value = nullptr;
  /// Set if the value is a graph.
  std::unique_ptr<GraphOutline> body;
};

struct NodeOutline {
  /// As `Node::label`.
  std::string label;
  /// Outside the standard domain it begins with its own, as in "com.example.Relu".
  std::string op;
  int opset = 0;
  Words inputs, outputs;
  std::vector<AttributeOutline> attributes;
};

struct GraphOutline {
  const proto::GraphProto* source = nullptr;
  /// The names of the source's, in order. Inside a function they are new for each call.
  Words initializers, inputs, outputs;
  std::vector<NodeOutline> nodes;
};

/// Throws InputError for a call that does not fit its function, for recursion, and for calls that
/// expand beyond the limits. The outline also points into `functions`, for their defaults.
GraphOutline inline_functions(const proto::ModelProto& model, const Functions& functions);

/// Puts each node, at any depth, after those whose outputs it or its bodies read. Nodes that are in
/// such an order stay in it. Throws InputError for a cycle.
void sort_nodes(GraphOutline& graph);

}  // namespace topos::io::onnx
