#include <fmt/format.h>

#include "backends/gpu/lower/factors.hpp"
#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::DenseOperands> kTiled{"matmul", "matmul_tiled", "DenseOperands"};
constexpr KernelFamily<kernels::DenseOperands> kDirect{"matmul", "matmul_direct", "DenseOperands"};

/// A matrix with fewer outputs would leave most of a block idle.
constexpr std::int64_t kLeastTiledOutputs = 64;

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
  const DType dtype = step.dtypes.accumulator;
  const Factors factors(builder, step, step.rows, step.columns);
  const BoundExpression epilogue = builder.bind(step.epilogue);
  const std::int64_t outputs = step.batch * step.rows * step.columns;
  const bool is_wide = factors.needs_wide_index || builder.needs_wide_index({outputs}, {&epilogue});

  // A long epilogue is written out for each sum of a patch.
  const bool is_light =
      size_of(dtype) == sizeof(float) && step.epilogue.nodes.size() <= kShortExpression;
  const Tiling tiling =
      is_tiled
          ? choose_tiling(step, factors.stagings,
                          {is_light ? kLargePatch : kSmallPatch, may_split(step, limits), is_wide},
                          limits)
          : direct_tiling(step, limits);
  const std::int64_t chunks = parts(step.depth, kDotChunk);
  const std::int64_t results = tiling.splits ? chunks * outputs : outputs;
  const Reference target = tiling.splits ? builder.workspace(results * size_of(dtype)) : result;

  Config config(tiling.threads(), is_wide || builder.needs_wide_index({results}));
  config.epilogue(dtype, tiling.splits ? BoundExpression{Expression::result(dtype)} : epilogue);
  factors.describe(builder, config, step, tiling);
  if (is_tiled) {
    builder.remark(fmt::format("tiles of {} x {}", tiling.length(0), tiling.length(1)));
    builder.launch(kTiled, config, launch_over(limits, tiling.blocks(step), 1, tiling.threads()),
                   {target});
  } else {
    builder.launch(kDirect, config, results, {target});
  }
  if (tiling.splits) launch_add_chunks(builder, {target, dtype, chunks, outputs}, epilogue, result);
}

}  // namespace topos::detail::gpu
