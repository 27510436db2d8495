#include "backends/gpu/lower/factors.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "backends/gpu/lower/patches.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

/// `factor` is a matrix of `rows` by `columns`, with its batch among the rows.
PanelSource panel_source(ScheduleBuilder& builder, const Expression& factor,
                         const std::optional<Patches>& patches, std::int64_t rows,
                         std::int64_t columns) {
  Expression::Node load = factor.nodes.front();
  Expression cast = factor;
  cast.nodes.front() = Expression::result(load.dtype).nodes.front();
  Patches layout;
  std::int64_t extent = last_position(load.access) + 1;
  if (patches) {
    layout = *patches;
  } else if (const std::optional<SplitAccess> split = split_at(load.access, columns)) {
    layout.inside = *split;
    load.access = Access::identity(extent);
  } else {
    layout.inside = {Access::of({{rows, columns}}), Access::identity(columns)};
    extent = rows * columns;
  }
  return {builder.bind({{std::move(load)}}), std::move(cast), std::move(layout), extent};
}

/// How far apart in memory neighbours are, if they are apart at all.
std::int64_t pace_of(const Access& access) {
  const bool moves = !access.axes.empty() && access.axes.back().stride != 0;
  return moves ? std::abs(access.axes.back().stride) : std::numeric_limits<std::int64_t>::max();
}

Staging staging_of(const PanelSource& source, std::int64_t lines, std::int64_t depth) {
  const Patches& layout = source.layout;
  const bool along_depth = pace_of(layout.inside.columns) <= pace_of(layout.inside.rows);
  const auto limit = static_cast<int>(
      std::gcd(std::min(pack_of(source.load.expression.dtype()), pack_of(source.cast.dtype())),
               along_depth ? depth : lines));
  return {run_along_rows(along_depth ? layout : transposed(layout), limit), along_depth,
          static_cast<int>(layout.bounds.size())};
}

}  // namespace

Factors::Factors(ScheduleBuilder& builder, const MatmulStep& product, std::int64_t rows,
                 std::int64_t columns)
    : sources{panel_source(builder, product.left, product.left_patches,
                           product.batch * product.rows, product.depth),
              panel_source(builder, product.right, product.right_patches,
                           product.batch * product.depth, product.columns)} {
  auto& [left, right] = sources;
  right.layout = transposed(right.layout);
  stagings = {staging_of(left, rows, product.depth), staging_of(right, columns, product.depth)};
  needs_wide_index = builder.needs_wide_index(
      {product.batch * std::max(product.rows, product.depth), product.columns, left.extent,
       right.extent, padded_elements(left.layout), padded_elements(right.layout)},
      {&left.load, &right.load});
}

void Factors::describe(ScheduleBuilder& builder, Config& config, const MatmulStep& product,
                       const Tiling& tiling) const {
  config.size("kBatch", product.batch)
      .size("kRows", product.rows)
      .size("kDepth", product.depth)
      .size("kColumns", product.columns)
      .constant("kChunk", kDotChunk)
      .flag("kSplit", tiling.splits)
      .constant("kRowThreads", tiling.block[0])
      .constant("kColumnThreads", tiling.block[1])
      .constant("kThreadRows", tiling.patch[0])
      .constant("kThreadColumns", tiling.patch[1])
      .constant("kStep", tiling.step);
  for (const int side : {0, 1}) {
    const auto& [load, cast, layout, extent] = sources[side];
    config.open(side == 0 ? "Left" : "Right")
        .load("Load", load)
        .function("Cast", load.expression.dtype(), {cast})
        .size("kExtent", extent)
        .constant("kRun", tiling.run(side, stagings[side]))
        .flag("kAlongDepth", stagings[side].along_depth);
    add_layout(builder, config, layout);
    config.close();
  }
}

}  // namespace topos::detail::gpu
