#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

#include <fmt/format.h>

#include "backends/gpu/lower/patches.hpp"
#include "backends/gpu/lower/steps.hpp"
#include "backends/gpu/lower/tiling.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::DenseOperands> kTiled{"matmul", "matmul_tiled", "DenseOperands"};
constexpr KernelFamily<kernels::DenseOperands> kDirect{"matmul", "matmul_direct", "DenseOperands"};

/// A matrix with fewer outputs would leave most of a block idle.
constexpr std::int64_t kLeastTiledOutputs = 64;

/// A factor as kernels/panel.hpp reads it.
struct PanelSource {
  /// It is indexed by the positions that `layout` gives.
  BoundExpression load;
  Expression cast;
  Patches layout;
  /// `load` may read any position below this.
  std::int64_t extent;
};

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
  // A run must not cross from one matrix of the batch to the next.
  const auto limit = static_cast<int>(
      std::gcd(std::min(pack_of(source.load.expression.dtype()), pack_of(source.cast.dtype())),
               along_depth ? depth : lines));
  return {run_along_rows(along_depth ? layout : transposed(layout), limit), along_depth,
          static_cast<int>(layout.bounds.size())};
}

/// A thread an output. Chunks get their own if the outputs leave the device short of threads.
Tiling direct_tiling(const MatmulStep& step, const Limits& limits) {
  const std::int64_t blocks = parts(step.batch * step.rows * step.columns, kBlockThreads);
  return {.block = {kBlockThreads, 1},
          .patch = {1, 1},
          .step = 1,
          .splits = blocks < limits.multiprocessors && may_split(step, limits)};
}

}  // namespace

void lower(ScheduleBuilder& builder, const MatmulStep& step, Reference result) {
  const bool is_tiled = step.rows * step.columns >= kLeastTiledOutputs;
  if (is_tiled && launch_vendor_dense(builder, step, result)) return;
  const Limits& limits = builder.limits();
  const DType dtype = step.left.dtype();
  std::array sources{
      panel_source(builder, step.left, step.left_patches, step.batch * step.rows, step.depth),
      panel_source(builder, step.right, step.right_patches, step.batch * step.depth, step.columns)};
  sources[1].layout = transposed(sources[1].layout);
  const std::array stagings{staging_of(sources[0], step.rows, step.depth),
                            staging_of(sources[1], step.columns, step.depth)};
  const BoundExpression store = builder.bind(step.store);

  const std::int64_t outputs = step.batch * step.rows * step.columns;
  const std::int64_t chunks = parts(step.depth, kDotChunk);
  const bool reads_wide = builder.needs_wide_index(
      {outputs, step.batch * step.depth, sources[0].extent, sources[1].extent,
       padded_elements(sources[0].layout), padded_elements(sources[1].layout)},
      {&sources[0].load, &sources[1].load, &store});
  const Tiling tiling =
      is_tiled ? choose_tiling(step, stagings, reads_wide, limits) : direct_tiling(step, limits);
  const std::int64_t results = tiling.splits ? chunks * outputs : outputs;
  const Reference target = tiling.splits ? builder.workspace(results * size_of(dtype)) : result;

  Config config(tiling.threads(), reads_wide || builder.needs_wide_index({results}));
  config.store(dtype, tiling.splits ? BoundExpression{Expression::result(dtype)} : store)
      .size("kBatch", step.batch)
      .size("kRows", step.rows)
      .size("kDepth", step.depth)
      .size("kColumns", step.columns)
      .constant("kChunk", kDotChunk)
      .flag("kSplit", tiling.splits);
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
  if (is_tiled) {
    config.constant("kRowThreads", tiling.block[0])
        .constant("kColumnThreads", tiling.block[1])
        .constant("kThreadRows", tiling.patch[0])
        .constant("kThreadColumns", tiling.patch[1])
        .constant("kStep", tiling.step);
    builder.remark(fmt::format("tiles of {} x {}", tiling.length(0), tiling.length(1)));
    builder.launch(builder.instantiate(kTiled, config),
                   launch_over(limits, tiling.blocks(step), 1, tiling.threads()), {target});
  } else {
    builder.launch(builder.instantiate(kDirect, config), launch_over(limits, results), {target});
  }
  if (tiling.splits) launch_add_chunks(builder, {target, dtype, chunks, outputs}, store, result);
}

}  // namespace topos::detail::gpu
