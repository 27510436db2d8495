#include <numeric>

#include <fmt/format.h>

#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::DenseOperands> kFoldWindows{"fold", "fold_windows",
                                                            "DenseOperands"};

}  // namespace

void lower(ScheduleBuilder& builder, const FoldStep& step, Reference result) {
  const BoundExpression terms = builder.bind(std::get<Expression>(step.terms));
  std::int64_t window_pace = step.inner;
  for (const FoldedAxis& axis : step.axes) window_pace *= axis.taps;
  std::int64_t output_pace = step.inner;
  std::int64_t tap_pace = step.inner;
  std::int64_t longest_slide = 0;
  std::string axes;
  for (std::size_t axis = step.axes.size(); axis-- > 0;) {
    const auto& [length, windows, taps, slide] = step.axes[axis];
    axes.insert(0, fmt::format("FoldedAxis<{}, {}, {}, {}, {}, {}, {}, {}>{}", length, windows,
                               taps, slide.stride, slide.dilation, output_pace, window_pace,
                               tap_pace, axes.empty() ? "" : ", "));
    output_pace *= length;
    window_pace *= windows;
    tap_pace *= taps;
    longest_slide = std::max({longest_slide, slide.stride, slide.dilation});
  }

  const std::int64_t outputs = step.outer * output_pace;
  const auto pack = static_cast<int>(std::gcd(pack_for(terms.expression), step.inner));
  Config config(kBlockThreads, builder.needs_wide_index(
                                   {outputs, step.outer * window_pace, longest_slide}, {&terms}));
  config.load("Terms", terms)
      .type("Axes", fmt::format("FoldedAxes<{}>", axes))
      .size("kElements", outputs)
      .size("kOutputsEach", output_pace)
      .size("kTermsEach", window_pace)
      .size("kInner", step.inner)
      .constant("kUnrolled", copies_of(terms.expression))
      .constant("kPack", pack);
  builder.launch(builder.instantiate(kFoldWindows, config),
                 launch_over(builder.limits(), outputs / pack), {result});
}

}  // namespace topos::detail::gpu
