#include "io/onnx/narrow_values.hpp"

#include <algorithm>
#include <array>

#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "io/onnx/operators/table.hpp"

namespace topos::io::onnx {

namespace {

/// The outputs' type is not the inputs'.
constexpr auto kReading = std::to_array<std::string_view>(
    {"ArgMax", "ArgMin", "Cast", "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less",
     "LessOrEqual", "Shape", "Size"});

/// Each element of an output is one of an input.
constexpr auto kSelecting = std::to_array<std::string_view>(
    {"Clip", "Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity",
     "Max", "Min", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});

/// On integers, the result is the low bits of the result on their carriers.
constexpr auto kWrapping = std::to_array<std::string_view>(
    {"Abs", "Add", "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Div", "Mod",
     "Mul", "Neg", "Sign", "Sub"});

}  // namespace

NarrowResult narrow_result_of(const Node& node, const Graph& graph, const NarrowType* stated) {
  const auto types = detail::map_to_vector(node.inputs, [&](const std::string& name) {
    return name.empty() ? nullptr : graph.values.at(name);
  });
  const auto narrow = std::ranges::find_if(types, [](const auto* type) { return type != nullptr; });
  const std::string_view name = node.op->name;
  const auto among = [&](const auto& names) { return std::ranges::count(names, name) > 0; };

  if (narrow == types.end() || among(kReading)) return {stated};
  if (among(kSelecting)) return {types.front()};
  if (name == "CastLike" || name == "Where") return {types.back()};
  if (!among(kWrapping) || is_floating((*narrow)->carrier)) {
    detail::fail("the dtype {} is not supported by this operator", (*narrow)->name);
  }
  if (std::ranges::count(types, *narrow) != std::ssize(types)) {
    detail::fail("expected every input to have the dtype {}, as one has", (*narrow)->name);
  }
  return {*narrow, true};
}

}  // namespace topos::io::onnx
