#include "backends/common/chain_analysis.hpp"

#include <algorithm>
#include <bit>
#include <string_view>

#include "core/ops/primitives.hpp"
#include "core/program/trace.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "topos/ops.hpp"

namespace topos::detail {
namespace {

using Node = Expression::Node;

const Tensor& constant(const Plan& plan, std::span<const Tensor> constants, ValueId value) {
  return constants[plan.locations[value].index];
}

/// Groups stand in the order of their first outputs, so that neighbours stay neighbours.
void find_groups(LayerAnalysis& layer) {
  constexpr std::int32_t kNone = -1;
  const Pattern& lines = *layer.lines;
  const auto line = [&](std::int32_t output) {
    return std::string_view(
        reinterpret_cast<const char*>(lines.columns().data() + lines.offsets()[output]),
        (lines.offsets()[output + 1] - lines.offsets()[output]) * sizeof(std::int32_t));
  };
  // An open hash table holds the latest output of each group, and each output names the next.
  std::vector<std::int32_t> latest(std::bit_ceil(2 * static_cast<std::size_t>(lines.height())),
                                   kNone);
  std::vector<std::int32_t> next(lines.height(), kNone);
  std::vector<std::int32_t> firsts;
  for (std::int32_t output = 0; output < lines.height(); ++output) {
    std::size_t slot = std::hash<std::string_view>{}(line(output)) % latest.size();
    while (latest[slot] != kNone && line(latest[slot]) != line(output))
      slot = (slot + 1) % latest.size();
    if (latest[slot] == kNone) {
      firsts.push_back(output);
    } else {
      next[latest[slot]] = output;
    }
    latest[slot] = output;
  }
  layer.group_offsets = {0};
  for (const std::int32_t first : firsts) {
    for (std::int32_t output = first; output != kNone; output = next[output])
      layer.members.push_back(output);
    layer.group_offsets.push_back(static_cast<std::int32_t>(layer.members.size()));
  }
}

/// True if `holds` for the bits of each element's magnitude, and those of infinity. Comparing bits
/// is immune to the caller's floating-point mode.
template <class Predicate>
bool all_magnitudes(const HostBuffer& buffer, DType dtype, Predicate holds) {
  const auto test = [&]<class T>(T) {
    const std::span words(buffer.data<math::Bits<T>>(), buffer.bytes() / sizeof(T));
    return std::ranges::all_of(words, [&](auto word) {
      return holds(word & math::Format<T>::kMagnitude, math::Format<T>::kInfinity);
    });
  };
  return dtype == DType::f32 ? test(float{}) : test(double{});
}

/// What the layer gives when its product is +0 everywhere, by the reference interpreter.
HostBufferRef activation_of_zero(const Plan& plan, std::span<const Tensor> constants,
                                 const ChainLayer& layer) {
  const Shape shape{layer.outputs};
  Trace trace;
  std::vector<Tensor> values;
  for (const Node& node : layer.activation.nodes) {
    if (node.kind == Node::Kind::result) {
      values.push_back(zeros(shape, node.dtype).to(DeviceId(DeviceKind::reference)));
    } else if (node.kind == Node::Kind::load) {
      const Tensor parameter =
          host_tensor(node.dtype, node.access.is_uniform() ? Shape{} : shape,
                      activation_parameter(plan, constants, node, layer.outputs));
      values.push_back(broadcast_to(parameter, shape));
    } else {
      const auto operands = map_to_vector(node.operands, [&](std::size_t i) { return values[i]; });
      // Only the casts have an attribute.
      const bool retypes = node.primitive == &kCast || node.primitive == &kBitcast;
      const Attributes attributes = retypes ? Attributes(ToDType{node.dtype}) : Attributes();
      values.push_back(trace.record(*node.primitive, attributes, operands).front());
    }
  }
  return host_buffer(execute(trace.finish({&values.back(), 1})).front());
}

}  // namespace

LayerAnalysis analyse_layer(const Plan& plan, std::span<const Tensor> constants,
                            const ChainStep& chain, std::size_t layer) {
  LayerAnalysis analysis{pattern_of(constant(plan, constants, chain.layers[layer].pattern)),
                         host_buffer(constant(plan, constants, chain.layers[layer].values))};
  if (chain.side == SparseSide::right) {
    const Transposed by_column = transposed(*analysis.lines);
    analysis = {by_column.pattern, by_column.reorder(analysis.weights->data(), chain.dtype)};
  }
  find_groups(analysis);
  return analysis;
}

// A zero times a finite weight is a zero, and adding zeros to +0 gives +0. So a layer with finite
// weights turns any all-zero record into its activation of +0.
DeadRecords analyse_dead_records(const Plan& plan, std::span<const Tensor> constants,
                                 const ChainStep& chain) {
  DeadRecords dead{chain.layers.size(), activation_of_zero(plan, constants, chain.layers.back())};
  for (; dead.first_layer > 0; --dead.first_layer) {
    const ChainLayer& layer = chain.layers[dead.first_layer - 1];
    if (!all_magnitudes(*host_buffer(constant(plan, constants, layer.values)), chain.dtype,
                        [](auto bits, auto infinity) { return bits < infinity; })) {
      break;
    }
    if (&layer != &chain.layers.back() &&
        !all_magnitudes(*activation_of_zero(plan, constants, layer), chain.dtype,
                        [](auto bits, auto) { return bits == 0; })) {
      break;
    }
  }
  return dead;
}

HostBufferRef activation_parameter(const Plan& plan, std::span<const Tensor> constants,
                                   const Node& load, std::int64_t outputs) {
  const HostBufferRef source = host_buffer(constant(plan, constants, load.value));
  const std::size_t size = size_of(load.dtype);
  const std::int64_t count = load.access.is_uniform() ? 1 : outputs;
  auto gathered = std::make_shared<HostBuffer>(count * size);
  for (std::int64_t i = 0; i < count; ++i) {
    std::copy_n(source->data() + load.access.position(i) * size, size, gathered->data() + i * size);
  }
  return gathered;
}

}  // namespace topos::detail
