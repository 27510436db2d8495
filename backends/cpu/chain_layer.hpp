#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cpu/chain_loops.hpp"
#include "backends/cpu/strips.hpp"

namespace topos::detail::cpu {

/// One layer of a sparse chain, packed for tiles that hold `stride` records of each feature.
template <class T>
class PackedLayer {
 public:
  PackedLayer(const ChainStep& chain, std::size_t layer, std::int64_t stride,
              const Context& context);
  PackedLayer(const PackedLayer&) = delete;

  /// Takes the first `vectors` vectors of records of the tile `in` to the tile `out`. Outside a
  /// parallel region, a large layer uses every thread.
  void apply(const Frame& frame, const T* in, T* out, int vectors) const;

  std::int64_t weights() const { return std::ssize(weights_); }
  /// The weights whose outputs share their loads.
  std::int64_t shared_weights() const { return shared_weights_; }

 private:
  ChainLoops<T> loops_;
  std::int64_t tile_elements_;
  std::int64_t shared_weights_ = 0;
  /// The runs point into the arrays below.
  std::vector<Run<T>> runs_;
  std::vector<std::uint16_t> bundle_sources_;
  std::vector<std::int32_t> single_sources_, targets_;
  std::vector<T> weights_, biases_;
  /// An activation that the runs cannot apply themselves, indexed by position in the tile.
  std::optional<Strips> activation_;
};

extern template class PackedLayer<float>;
extern template class PackedLayer<double>;

}  // namespace topos::detail::cpu
