// Sorting, and the scatter that is built on it.

#include <array>
#include <bit>

#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::SortOperands> kSortRuns{"sort", "sort_runs", "SortOperands"};
constexpr KernelFamily<kernels::SortOperands> kMergeRuns{"sort", "merge_runs", "SortOperands"};
constexpr KernelFamily<kernels::ScatterOperands> kScatter{"sort", "scatter", "ScatterOperands"};

/// Leaves the positions at `positions`, and the sorted keys in the workspace.
kernels::SortedRows launch_sort(ScheduleBuilder& builder, const SortStep& step,
                                Reference positions) {
  const BoundExpression keys = builder.bind(step.keys);
  const std::int64_t elements = step.rows * step.length;
  const std::size_t key_bytes = elements * size_of(step.keys.dtype());
  const int first_run = power_of_two_for(step.length, kBlockThreads);
  const std::int64_t runs = parts(step.length, first_run);
  const bool wide = builder.needs_wide_index({2 * step.rows * runs * first_run}, {&keys});

  // The passes go back and forth between two places, and must end in the first.
  int passes = std::bit_width(static_cast<std::uint64_t>(runs - 1));
  std::array<kernels::SortedRows, 2> places{{{builder.workspace(key_bytes), positions}}};
  if (passes > 0)
    places[1] = {builder.workspace(key_bytes), builder.workspace(elements * sizeof(std::int64_t))};

  const auto sized = [&] {
    return Config(kBlockThreads, wide).size("kRows", step.rows).size("kLength", step.length);
  };
  builder.launch(kSortRuns, sized().size("kRun", first_run).load("Keys", keys),
                 step.rows * runs * first_run, {.to = places[passes % 2]});
  for (std::int64_t run = first_run; passes > 0; run *= 2, --passes) {
    builder.launch(kMergeRuns, sized().type("Key", step.keys.dtype()), elements,
                   {places[passes % 2], places[1 - passes % 2], run});
  }
  return places[0];
}

}  // namespace

void lower(ScheduleBuilder& builder, const SortStep& step, Reference result) {
  launch_sort(builder, step, result);
}

void lower(ScheduleBuilder& builder, const ScatterStep& step, Reference result) {
  const kernels::SortedRows sorted = launch_sort(
      builder, {1, step.count, step.indices}, builder.workspace(step.count * sizeof(std::int64_t)));
  const BoundExpression base = builder.bind(step.base);
  const BoundExpression updates = builder.bind(step.updates);
  const std::int64_t elements = step.outer * step.length * step.inner;
  Config config(kBlockThreads,
                builder.needs_wide_index({elements, step.outer * step.count * step.inner},
                                         {&base, &updates}));
  config.size("kElements", elements)
      .size("kLength", step.length)
      .size("kInner", step.inner)
      .size("kCount", step.count)
      .flag("kAdds", step.write == Write::add)
      .load("Base", base)
      .load("Updates", updates);
  builder.launch(kScatter, config, elements, {sorted, result});
}

}  // namespace topos::detail::gpu
