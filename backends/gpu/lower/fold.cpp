#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/format.h>

#include "backends/gpu/lower/factors.hpp"
#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::DenseOperands> kFoldWindows{"fold", "fold_windows",
                                                            "DenseOperands"};

constexpr KernelFamily<kernels::DenseOperands> kFoldProduct{"fold_product", "fold_product",
                                                            "DenseOperands"};

std::int64_t longest_slide(const FoldStep& step) {
  std::int64_t longest = 0;
  for (const FoldedAxis& axis : step.axes) {
    longest = std::max({longest, axis.slide.stride, axis.slide.dilation});
  }
  return longest;
}

void launch_fold(ScheduleBuilder& builder, const FoldStep& step, const BoundExpression& terms,
                 Reference result) {
  std::int64_t window_pace = step.inner;
  for (const FoldedAxis& axis : step.axes) window_pace *= axis.taps;
  std::int64_t output_pace = step.inner;
  std::int64_t tap_pace = step.inner;
  std::string axes;
  for (std::size_t axis = step.axes.size(); axis-- > 0;) {
    const auto& [length, windows, taps, slide] = step.axes[axis];
    axes.insert(0, fmt::format("FoldedAxis<{}, {}, {}, {}, {}, {}, {}, {}>{}", length, windows,
                               taps, slide.stride, slide.dilation, output_pace, window_pace,
                               tap_pace, axes.empty() ? "" : ", "));
    output_pace *= length;
    window_pace *= windows;
    tap_pace *= taps;
  }

  const std::int64_t outputs = step.outer * output_pace;
  const auto pack = static_cast<int>(std::gcd(pack_for(terms.expression), step.inner));
  Config config(
      kBlockThreads,
      builder.needs_wide_index({outputs, step.outer * window_pace, longest_slide(step)}, {&terms}));
  config.load("Terms", terms)
      .type("Axes", fmt::format("FoldedAxes<{}>", axes))
      .size("kElements", outputs)
      .size("kOutputsEach", output_pace)
      .size("kTermsEach", window_pace)
      .size("kInner", step.inner)
      .constant("kUnrolled", copies_of(terms.expression))
      .constant("kPack", pack);
  builder.launch(kFoldWindows, config, outputs / pack, {result});
}

void launch_folded_product(ScheduleBuilder& builder, const FoldStep& step,
                           const MatmulStep& product, Reference result) {
  const std::int64_t group = step.inner / product.batch;
  std::int64_t phases = 1;
  std::int64_t row_pace = 1;
  std::int64_t output_pace = step.inner;
  std::int64_t window_pace = 1;
  std::int64_t tap_pace = group;
  std::string axes;
  for (std::size_t axis = step.axes.size(); axis-- > 0;) {
    const auto& [length, windows, taps, slide] = step.axes[axis];
    axes.insert(
        0, fmt::format("PhasedAxis<Index, {}>{}",
                       fmt::join(std::array{length, windows, taps, slide.stride, slide.dilation,
                                            phases, row_pace, output_pace, window_pace, tap_pace},
                                 ", "),
                       axes.empty() ? "" : ", "));
    phases *= std::min(slide.stride, length);
    row_pace *= parts(length, slide.stride);
    output_pace *= length;
    window_pace *= windows;
    tap_pace *= taps;
  }

  // Neighbouring rows of a tile need not have neighbouring windows.
  const Factors factors(builder, product, 1, group);
  const bool is_wide = factors.needs_wide_index ||
                       builder.needs_wide_index({step.outer * output_pace, longest_slide(step)});
  const DType dtype = product.dtypes.accumulator;
  MatmulStep by_phase = product;
  by_phase.batch = phases * product.batch;
  by_phase.rows = step.outer * row_pace;
  by_phase.columns = group;
  // A thread keeps a patch for each axis, one for a chunk, and one for the total of several chunks.
  constexpr std::size_t kMostPatchBytes = 384;
  const std::size_t patches = step.axes.size() + (product.depth > kDotChunk ? 2 : 1);
  const auto most_sums = static_cast<int>(kMostPatchBytes / patches / size_of(dtype));
  const Tiling tiling = choose_tiling(by_phase, factors.stagings,
                                      {std::max(most_sums, 1), false, is_wide}, builder.limits());

  Config config(tiling.threads(), is_wide);
  config.epilogue(dtype, {Expression::result(dtype)})
      .type("Axes", fmt::format("PhasedAxes<{}>", axes))
      .size("kPhases", phases)
      .size("kWindows", product.rows)
      .size("kRowsEach", row_pace)
      .size("kOutputsEach", output_pace)
      .size("kWindowsEach", window_pace);
  factors.describe(builder, config, by_phase, tiling);
  builder.remark(fmt::format("tiles of {} x {}", tiling.length(0), tiling.length(1)));
  builder.launch(kFoldProduct, config,
                 launch_over(builder.limits(), tiling.blocks(by_phase), 1, tiling.threads()),
                 {result});
}

}  // namespace

void lower(ScheduleBuilder& builder, const FoldStep& step, Reference result) {
  const auto* product = std::get_if<MatmulStep>(&step.terms);
  if (product == nullptr) {
    return launch_fold(builder, step, builder.bind(std::get<Expression>(step.terms)), result);
  }
  if (!suits_tensor_cores(builder.target(), *product)) {
    return launch_folded_product(builder, step, *product, result);
  }
  const DType dtype = product->dtypes.accumulator;
  const Shape shape{product->batch, product->rows, product->columns};
  const Reference stored = builder.workspace(shape.elements() * size_of(dtype));
  lower(builder, *product, stored);
  launch_fold(builder, step, load_of(stored, dtype, terms_in_product(step, shape)), result);
}

}  // namespace topos::detail::gpu
