#include "backends/gpu/lower/chain_pack.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "backends/common/chain_analysis.hpp"
#include "backends/gpu/lower/builder.hpp"
#include "kernels/chain_format.hpp"

namespace topos::detail::gpu {
namespace {

using kernels::Bundle;
using kernels::BundleList;
using kernels::kQuad;
using kernels::kSharedMembers;
using kernels::kSliceBundles;
using kernels::PackedLayer;
using Node = Expression::Node;

constexpr std::int64_t kMostNarrowWidth = std::int64_t{1} << 16;

/// The activation with each load reading its own packed parameter, whatever the layer's width.
Expression structure_of(Expression activation, std::int64_t width) {
  for (Node& node : activation.nodes) {
    if (node.kind != Node::Kind::load) continue;
    node.value = {};
    node.access = node.access.is_uniform() ? Access{} : Access::identity(width);
  }
  return activation;
}

class Packer {
 public:
  Packer(const Plan& plan, std::span<const Tensor> constants, const ChainStep& chain)
      : plan_(plan),
        constants_(constants),
        chain_(chain),
        width_(width_of(chain)),
        is_narrow_(has_narrow_indices(chain)) {}

  PackedChain run() && {
    std::vector<PackedLayer> layers;
    const std::int64_t table = reserve((chain_.layers.size() + 1) * sizeof(PackedLayer));
    std::int64_t edges = 0;
    std::int64_t shared_edges = 0;
    for (std::size_t number = 0; number < chain_.layers.size(); ++number) {
      const ChainLayer& layer = chain_.layers[number];
      const Weights& weights = weights_of(number);
      PackedLayer packed{.shared = weights.shared,
                         .single = weights.single,
                         .edges_before = edges,
                         .inputs = static_cast<std::int32_t>(layer.inputs),
                         .outputs = static_cast<std::int32_t>(layer.outputs),
                         .activation = activation_of(layer)};
      pack_parameters(layer, packed);
      layers.push_back(packed);
      packed_.activation_of_layer.push_back(packed.activation);
      edges += weights.entries;
      shared_edges += weights.shared_entries;
    }
    layers.push_back({.edges_before = edges, .inputs = layers.back().outputs});
    std::ranges::copy(layers, at<PackedLayer>(table));
    packed_.shared_share = edges > 0 ? double(shared_edges) / double(edges) : 0;
    return std::move(packed_);
  }

 private:
  struct Weights {
    BundleList shared;
    BundleList single;
    std::int64_t entries;
    std::int64_t shared_entries;
  };

  /// The outputs of one bundle.
  using Members = std::span<const std::int32_t>;

  /// Zeroed room that starts on a cache line, so that a slice's quads fill whole lines.
  std::int64_t reserve(std::size_t bytes) {
    constexpr std::int64_t kLine = 128;
    const std::int64_t start = parts(std::ssize(packed_.bytes), kLine) * kLine;
    packed_.bytes.resize(start + bytes);
    return start;
  }

  /// Valid until the next `reserve`.
  template <class T>
  T* at(std::int64_t offset) {
    return reinterpret_cast<T*>(packed_.bytes.data() + offset);
  }

  /// A matrix that several layers use is packed once.
  const Weights& weights_of(std::size_t number) {
    const ChainLayer& layer = chain_.layers[number];
    const auto [known, is_new] = weights_.try_emplace({layer.pattern, layer.values});
    if (is_new) known->second = pack_weights(analyse_layer(plan_, constants_, chain_, number));
    return known->second;
  }

  Weights pack_weights(const LayerAnalysis& layer) {
    std::vector<Members> shared;
    std::vector<Members> single;
    std::int64_t shared_entries = 0;
    for (std::size_t group = 0; group + 1 < layer.group_offsets.size(); ++group) {
      Members rest(layer.members.begin() + layer.group_offsets[group],
                   layer.members.begin() + layer.group_offsets[group + 1]);
      for (; rest.size() >= kSharedMembers; rest = rest.subspan(kSharedMembers)) {
        shared.push_back(rest.first(kSharedMembers));
        shared_entries += kSharedMembers * length_of(layer, rest);
      }
      for (; !rest.empty(); rest = rest.subspan(1)) single.push_back(rest.first(1));
    }
    return {pack_list(layer, shared, kSharedMembers), pack_list(layer, single, 1),
            layer.lines->entries(), shared_entries};
  }

  static std::int64_t length_of(const LayerAnalysis& layer, Members members) {
    return layer.lines->offsets()[members[0] + 1] - layer.lines->offsets()[members[0]];
  }

  BundleList pack_list(const LayerAnalysis& layer, std::vector<Members>& members, int each) {
    if (members.empty()) return {};
    // The threads of a warp then have about the same work, and write neighbouring outputs.
    std::ranges::sort(members, {}, [&](Members bundle) {
      return std::pair(-length_of(layer, bundle), bundle[0]);
    });
    std::vector<Bundle> bundles;
    std::uint32_t slice = 0;
    std::uint32_t quads = 0;
    for (const Members bundle : members) {
      const auto length = static_cast<std::uint32_t>(length_of(layer, bundle));
      const std::uint32_t lane = bundles.size() % kSliceBundles;
      if (lane == 0) slice = std::exchange(quads, quads + parts(length, kQuad) * kSliceBundles);
      bundles.push_back({slice + lane, length});
    }
    quads += kSliceBundles;

    const std::size_t entries = std::size_t{quads} * kQuad;
    const BundleList list{
        .bundles = reserve(bundles.size() * sizeof(Bundle)),
        .members = reserve(bundles.size() * each * sizeof(std::int32_t)),
        .inputs = reserve(entries * (is_narrow_ ? sizeof(std::uint16_t) : sizeof(std::uint32_t))),
        .weights = reserve(entries * each * size_of(chain_.dtype)),
        .count = static_cast<std::int32_t>(bundles.size()),
        .quads = quads};
    std::ranges::copy(bundles, at<Bundle>(list.bundles));
    for (std::size_t index = 0; index < bundles.size(); ++index) {
      std::ranges::copy(members[index], at<std::int32_t>(list.members) + index * each);
      pack_bundle(layer, members[index], bundles[index], list);
    }
    return list;
  }

  void pack_bundle(const LayerAnalysis& layer, Members members, Bundle bundle,
                   const BundleList& list) {
    const std::vector<std::int64_t>& offsets = layer.lines->offsets();
    const std::int32_t* inputs = layer.lines->columns().data() + offsets[members[0]];
    if (is_narrow_) {
      interleave(inputs, bundle, at<std::uint16_t>(list.inputs));
    } else {
      interleave(inputs, bundle, at<std::uint32_t>(list.inputs));
    }
    const auto pack_members = [&]<class Bits>(Bits* plane) {
      for (const std::int32_t member : members) {
        interleave(layer.weights->data<Bits>() + offsets[member], bundle, plane);
        plane += std::size_t{list.quads} * kQuad;
      }
    };
    if (chain_.dtype == DType::f32) {
      pack_members(at<float>(list.weights));
    } else {
      pack_members(at<double>(list.weights));
    }
  }

  template <class From, class To>
  static void interleave(const From* entries, Bundle bundle, To* plane) {
    for (std::size_t step = 0; step < bundle.length; ++step) {
      const std::size_t quad = bundle.first_quad + step / kQuad * kSliceBundles;
      plane[quad * kQuad + step % kQuad] = static_cast<To>(entries[step]);
    }
  }

  int activation_of(const ChainLayer& layer) {
    Expression structure = structure_of(layer.activation, width_);
    std::vector<Expression>& known = packed_.activations;
    const auto number =
        std::ranges::find(known, structure.nodes, &Expression::nodes) - known.begin();
    if (number == std::ssize(known)) known.push_back(std::move(structure));
    return static_cast<int>(number);
  }

  void pack_parameters(const ChainLayer& layer, PackedLayer& packed) {
    std::vector<HostBufferRef> parameters;
    std::size_t longest = 0;
    for (const Node& node : layer.activation.nodes) {
      if (node.kind != Node::Kind::load) continue;
      parameters.push_back(activation_parameter(plan_, constants_, node, layer.outputs));
      longest = std::max(longest, parameters.back()->bytes());
    }
    packed.parameter_stride = parts(longest, sizeof(double)) * sizeof(double);
    packed.parameters = reserve(parameters.size() * packed.parameter_stride);
    std::byte* place = at<std::byte>(packed.parameters);
    for (const HostBufferRef& parameter : parameters) {
      std::memcpy(place, parameter->data(), parameter->bytes());
      place += packed.parameter_stride;
    }
  }

  const Plan& plan_;
  std::span<const Tensor> constants_;
  const ChainStep& chain_;
  std::int64_t width_;
  bool is_narrow_;
  std::map<std::pair<ValueId, ValueId>, Weights> weights_;
  PackedChain packed_;
};

}  // namespace

std::int64_t width_of(const ChainStep& chain) {
  std::int64_t width = chain.layers.front().inputs;
  for (const ChainLayer& layer : chain.layers) width = std::max(width, layer.outputs);
  return width;
}

bool has_narrow_indices(const ChainStep& chain) { return width_of(chain) <= kMostNarrowWidth; }

PackedChain pack_chain(const Plan& plan, std::span<const Tensor> constants,
                       const ChainStep& chain) {
  return Packer(plan, constants, chain).run();
}

}  // namespace topos::detail::gpu
