#pragma once

#include "io/onnx/graph.hpp"

namespace topos::io::onnx {

/// Finds whether a node's outputs have a narrow type, from the types of the values before it and
/// from `stated`, the type that one of its attributes names. Throws InputError if the operator
/// would not give on the carriers what it is defined to give on the narrow types.
NarrowResult narrow_result_of(const Node& node, const Graph& graph, const NarrowType* stated);

}  // namespace topos::io::onnx
