#include "backends/cpu/chain_layer.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "backends/common/chain_analysis.hpp"
#include "backends/cpu/cache.hpp"
#include "backends/cpu/parallel.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {
namespace {

using Node = Expression::Node;

/// The activation that the inner loops have compiled in. The defaults change no value.
template <class T>
struct BiasAndClamp {
  std::vector<T> biases{T{-0.0}};
  T low = -std::numeric_limits<T>::infinity();
  T high = std::numeric_limits<T>::infinity();
};

/// Matches the instructions of minimum(maximum(result + bias, low), high), any part of which may
/// be missing.
template <class T>
std::optional<BiasAndClamp<T>> match_bias_and_clamp(const ChainLayer& layer,
                                                    const Context& context) {
  using enum accumulator::Operation;
  BiasAndClamp<T> match;
  if (layer.activation.is_result()) return match;
  std::vector<accumulator::Value> values(layer.activation.nodes.begin(),
                                         layer.activation.nodes.end());
  std::vector<std::size_t> order;
  std::uint32_t slots = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].operands.empty()) values[i].slot = slots++;
    if (!values[i].slot) order.push_back(i);
    values[i].is_stream = values[i].kind == Node::Kind::result;
  }
  const auto passes = accumulator::compile(values, order, slots, context.target);
  if (passes.size() != 1 || passes[0].interpreter == nullptr) return std::nullopt;
  auto next = passes[0].instructions.begin();
  if (values[next++->place].kind != Node::Kind::result) return std::nullopt;

  // If the next instruction applies `operation` to a load, passes it and gives what it loads.
  const auto take = [&](accumulator::Operation operation) -> std::vector<T> {
    if (next->operation != operation || values[next->place].kind != Node::Kind::load) return {};
    const HostBufferRef loaded =
        activation_parameter(context.plan, context.constants, values[next++->place], layer.outputs);
    const std::span elements(loaded->data<T>(), loaded->bytes() / sizeof(T));
    return {elements.begin(), elements.end()};
  };
  const auto take_bound = [&](accumulator::Operation operation, T& bound) {
    const std::vector<T> bounds = take(operation);
    if (!bounds.empty()) bound = bounds[0];
    return bounds.size() <= 1 && allows_shortcut(operation, bound);
  };
  if (std::vector<T> added = take(add); !added.empty()) {
    match.biases = std::move(added);
  } else if (std::vector<T> subtracted = take(subtract); !subtracted.empty()) {
    for (T& bias : subtracted) bias = -bias;
    match.biases = std::move(subtracted);
  }
  if (!take_bound(maximum, match.low) || !take_bound(minimum, match.high)) return std::nullopt;
  return next + 1 == passes[0].instructions.end() ? std::optional(match) : std::nullopt;
}

/// The activation with each load repeated for the `stride` records of an output.
Expression over_a_tile(Expression activation, std::int64_t stride) {
  for (Node& node : activation.nodes) {
    if (node.kind != Node::Kind::load) continue;
    node.access.axes.push_back({stride, 0});
    node.access = Access::of(node.access.axes, node.access.offset);
  }
  return activation;
}

/// The outputs of each kind of run and number of terms, bundle after bundle.
template <class Kind>
auto sort_into_bundles(const LayerAnalysis& layer, int bundle_size) {
  std::map<std::pair<Kind, std::int64_t>, std::vector<std::int32_t>> classes;
  for (std::size_t group = 0; group + 1 < layer.group_offsets.size(); ++group) {
    const auto first = layer.members.begin() + layer.group_offsets[group];
    const auto last = layer.members.begin() + layer.group_offsets[group + 1];
    const std::int64_t terms = layer.lines->offsets()[*first + 1] - layer.lines->offsets()[*first];
    const bool alone =
        terms > kDotChunk || layer.lines->width() - 1 > std::numeric_limits<std::uint16_t>::max();
    const auto rest = alone ? first : last - (last - first) % bundle_size;
    std::copy(first, rest, std::back_inserter(classes[{Kind::shared, terms}]));
    std::copy(rest, last,
              std::back_inserter(classes[{alone ? Kind::single : Kind::interleaved, terms}]));
  }
  for (auto& [key, outputs] : classes) {
    if (key.first != Kind::interleaved) continue;
    while (outputs.size() % bundle_size != 0) {
      classes[{Kind::single, key.second}].push_back(outputs.back());
      outputs.pop_back();
    }
  }
  return classes;
}

}  // namespace

template <class T>
PackedLayer<T>::PackedLayer(const ChainStep& chain, std::size_t layer, std::int64_t stride,
                            const Context& context)
    : loops_(std::get<ChainLoops<T>>(chain_loops(context.target, chain.records))),
      tile_elements_(chain.layers[layer].outputs * stride) {
  using Kind = typename Run<T>::Kind;
  // A run is also a task for a thread, so none is much longer than this.
  constexpr std::int64_t kWeightsInARun = 8192;

  const auto match = match_bias_and_clamp<T>(chain.layers[layer], context);
  const BiasAndClamp<T> epilogue = match.value_or(BiasAndClamp<T>{});
  if (!match) {
    activation_.emplace(over_a_tile(chain.layers[layer].activation, stride), context.target,
                        tile_elements_);
  }

  const LayerAnalysis analysis = analyse_layer(context.plan, context.constants, chain, layer);
  const Pattern& lines = *analysis.lines;
  const auto classes = sort_into_bundles<Kind>(analysis, loops_.bundle_size);
  const std::int64_t tile_bytes = lines.width() * stride * sizeof(T);
  std::int64_t single_weights = 0;
  for (const auto& [key, outputs] : classes) {
    if (key.first == Kind::single) single_weights += key.second * std::ssize(outputs);
    if (key.first == Kind::shared) shared_weights_ += key.second * std::ssize(outputs);
  }
  // Reserved in full, so that the runs' pointers stay valid.
  single_sources_.reserve(single_weights);
  bundle_sources_.reserve(lines.entries() - single_weights - shared_weights_ +
                          shared_weights_ / loops_.bundle_size + kSourcesAhead);
  weights_.reserve(lines.entries());
  targets_.reserve(lines.height());
  biases_.reserve(lines.height());

  for (const auto& [key, outputs] : classes) {
    const auto [kind, terms] = key;
    const std::size_t size = kind == Kind::single ? 1 : loops_.bundle_size;
    for (std::size_t first = 0; first < outputs.size(); first += size) {
      if (first == 0 || runs_.back().bundles * terms * size >= kWeightsInARun) {
        runs_.push_back({kind, 0, terms, stride, std::to_address(bundle_sources_.end()),
                         std::to_address(single_sources_.end()), std::to_address(weights_.end()),
                         std::to_address(targets_.end()), std::to_address(biases_.end()),
                         epilogue.low, epilogue.high, outgrows_cache(tile_bytes, 1)});
      }
      ++runs_.back().bundles;
      const auto bundle = std::span(outputs).subspan(first, size);
      for (std::int64_t k = 0; k < terms; ++k) {
        for (const std::int32_t output : bundle) {
          const std::int64_t entry = lines.offsets()[output] + k;
          if (kind == Kind::single) {
            single_sources_.push_back(lines.columns()[entry]);
          } else if (kind == Kind::interleaved || output == bundle.front()) {
            bundle_sources_.push_back(static_cast<std::uint16_t>(lines.columns()[entry]));
          }
          weights_.push_back(analysis.weights->data<T>()[entry]);
        }
      }
      for (const std::int32_t output : bundle) {
        targets_.push_back(output);
        biases_.push_back(epilogue.biases[epilogue.biases.size() == 1 ? 0 : output]);
      }
    }
  }
  bundle_sources_.resize(bundle_sources_.size() + kSourcesAhead);
}

template <class T>
void PackedLayer<T>::apply(const Frame& frame, const T* in, T* out, int vectors) const {
  // Threads must pass both tiles between their caches, so only a large layer repays them.
  parallel_for(std::ssize(runs_), weights() * vectors,
               [&](std::int64_t i) { loops_.run(runs_[i], in, out, vectors); });
  auto* tile = reinterpret_cast<std::byte*>(out);
  if (activation_) activation_->write_all(frame, tile_elements_, tile, tile);
}

template class PackedLayer<float>;
template class PackedLayer<double>;

}  // namespace topos::detail::cpu
