#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "backends/gpu/lower/patches.hpp"
#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::DenseOperands> kReduceWindow{"reduce_window", "reduce_window",
                                                             "DenseOperands"};

/// A larger window has work for several threads, and few outputs to fill the device with.
constexpr std::int64_t kMostWindowTaps = 64;

/// One access of a thread: `run` neighbouring taps of each of `pack` neighbouring outputs.
struct WindowAccess {
  int pack, run;
};

WindowAccess choose_access(const ReduceWindowStep& step, bool is_unrolled) {
  const int pack = std::min(pack_for(step.image), pack_for(step.epilogue));
  const Patches by_tap = transposed(step.patches);
  const std::vector<Access::Axis>& taps = by_tap.inside.rows.axes;
  if (is_unrolled && by_tap.bounds.empty() && !taps.empty() && taps.back().length <= pack &&
      std::has_single_bit<std::uint64_t>(taps.back().length)) {
    // Where windows lie side by side, one row of their taps is one run of the image.
    const int run = static_cast<int>(taps.back().length);
    std::vector<Access::Axis> along = by_tap.inside.columns.axes;
    along.push_back(taps.back());
    const Patches rows{.inside = {Access::of({taps.begin(), taps.end() - 1}),
                                  Access::of(along, by_tap.inside.columns.offset)}};
    if (const int both = run_along_rows(rows, pack); both >= run) return {both / run, run};
  }
  return {run_along_rows(by_tap, pack), 1};
}

}  // namespace

std::optional<std::string> refuse_window(const ReduceWindow& window) {
  if (window.taps > kMostWindowTaps) {
    return fmt::format("its windows have {} taps, so it is faster as a reduction", window.taps);
  }
  return refuse_image(window.windows);
}

void lower(ScheduleBuilder& builder, const ReduceWindowStep& step, Reference result) {
  const int unrolled = copies_of(step.image);
  const auto [pack, run] = choose_access(step, step.taps <= unrolled);
  const BoundExpression image = builder.bind(step.image);
  const BoundExpression epilogue = builder.bind(step.epilogue);
  Config config(
      kBlockThreads,
      builder.needs_wide_index({step.outputs, padded_elements(step.patches)}, {&image, &epilogue}));
  config.epilogue(step.image.dtype(), epilogue)
      .load("Image", image)
      .type("Combine", combine_type(step.combine))
      .size("kElements", step.outputs)
      .constant("kTaps", step.taps)
      .constant("kUnrolled", unrolled)
      .constant("kPack", pack)
      .constant("kRun", run);
  add_layout(builder, config, step.patches);
  builder.remark(fmt::format("loads of {}", pack * run));
  builder.launch(kReduceWindow, config, step.outputs / pack, {result});
}

}  // namespace topos::detail::gpu
