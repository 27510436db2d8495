#pragma once

// The part of a `Config` that kernels/tile.hpp and kernels/panel.hpp read.

#include "backends/gpu/lower/tiling.hpp"

namespace topos::detail::gpu {

/// A factor as kernels/panel.hpp reads it.
struct PanelSource {
  /// It is indexed by the positions that `layout` gives.
  BoundExpression load;
  Expression cast;
  Patches layout;
  /// `load` may read any position below this.
  std::int64_t extent;
};

/// A product's left and right factors, each as lines by depth.
struct Factors {
  /// A load's run never crosses a multiple of `rows` on the left, or of `columns` on the right.
  Factors(ScheduleBuilder& builder, const MatmulStep& product, std::int64_t rows,
          std::int64_t columns);

  /// Adds them to `config`, with the sizes of `product` and its tiling.
  void describe(ScheduleBuilder& builder, Config& config, const MatmulStep& product,
                const Tiling& tiling) const;

  std::array<PanelSource, 2> sources;
  std::array<Staging, 2> stagings;
  bool needs_wide_index;
};

}  // namespace topos::detail::gpu
