// A network with no structure to exploit and no record to drop: the worst case for a sparse chain.
//
// Any fixed scale of the weights lets the activations drift, since each layer's gain is itself
// random. So a few probe records are carried through the layers as they are made, and each layer
// is scaled to bring them back to one size. With no bias, other records keep in step with them.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "io/models/networks.hpp"
#include "io/models/parallel.hpp"

namespace topos::io {

namespace {

constexpr int kProbes = 16;
/// The root mean square of the activations: near the inputs', and far below the cap.
constexpr double kActivationSize = 0.5;

/// One neuron's activation in each probe record.
using Probes = std::array<float, kProbes>;

struct DrawnLayer {
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> columns;
  std::vector<float> values;
};

/// A layer whose weights lie between -1 and 1.
DrawnLayer unscaled_layer(std::int32_t width, std::int64_t index) {
  Random random(Purpose::weights, index);
  const std::int64_t entries = std::int64_t{width} * kFanIn;
  DrawnLayer layer{std::vector<std::int64_t>(width + 1), std::vector<std::int32_t>(entries),
                   std::vector<float>(entries)};

  // Each neuron takes the head of a partial shuffle, so its inputs are distinct.
  std::vector<std::int32_t> pool(width);
  std::iota(pool.begin(), pool.end(), 0);
  std::vector<std::int32_t> inputs(entries);
  for (std::int64_t entry = 0; entry < entries; ++entry) {
    const auto slot = static_cast<std::int32_t>(entry % kFanIn);
    std::swap(pool[slot], pool[slot + random.below(width - slot)]);
    inputs[entry] = pool[slot];
    ++layer.offsets[pool[slot]];
  }

  // Filling each row from its end sorts its columns, and leaves each offset at its start.
  std::partial_sum(layer.offsets.begin(), layer.offsets.end(), layer.offsets.begin());
  for (std::int64_t entry = entries - 1; entry >= 0; --entry) {
    layer.columns[--layer.offsets[inputs[entry]]] = static_cast<std::int32_t>(entry / kFanIn);
  }
  for (float& value : layer.values) value = 2 * random.uniform() - 1;
  return layer;
}

/// Scales `layer` so that it takes `probes` to kActivationSize, and returns their activations.
std::vector<Probes> calibrate(DrawnLayer& layer, const std::vector<Probes>& probes) {
  std::vector<Probes> outputs(probes.size(), Probes{});
  for (std::size_t row = 0; row < probes.size(); ++row) {
    const Probes input = probes[row];
    for (std::int64_t entry = layer.offsets[row]; entry < layer.offsets[row + 1]; ++entry) {
      Probes& output = outputs[layer.columns[entry]];
      const float weight = layer.values[entry];
      for (int probe = 0; probe < kProbes; ++probe) output[probe] += input[probe] * weight;
    }
  }

  double squares = 0;
  for (Probes& output : outputs) {
    for (float& value : output) {
      value = std::max(value, 0.0F);
      squares += double{value} * value;
    }
  }
  const double size = std::sqrt(squares / static_cast<double>(outputs.size() * kProbes));
  const auto scale = static_cast<float>(kActivationSize / size);
  for (float& value : layer.values) value *= scale;
  for (Probes& output : outputs) {
    for (float& value : output) value *= scale;
  }
  return outputs;
}

}  // namespace

SparseNetwork random_network(std::int32_t width, std::int64_t depth) {
  std::vector<DrawnLayer> layers(depth);
  parallel_for(depth, [&](std::int64_t index) { layers[index] = unscaled_layer(width, index); });

  Random random(Purpose::probes, 0);
  std::vector<Probes> probes(width);
  for (Probes& neuron : probes) draw_uniform(random, neuron);

  SparseNetwork network{.cap = kGeneratedCap};
  for (DrawnLayer& stored : layers) {
    DrawnLayer layer = std::move(stored);  // Frees each layer's values once they are in a tensor.
    probes = calibrate(layer, probes);
    network.layers.push_back(
        csr(std::move(layer.offsets), std::move(layer.columns), layer.values, {width, width}));
  }
  return network;
}

}  // namespace topos::io
