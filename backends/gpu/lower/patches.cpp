#include "backends/gpu/lower/patches.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {
namespace {

/// Whether each `run` columns move by `step` at a time and, if they move, start from a multiple of
/// `run`.
bool moves_in_runs(const SplitAccess& access, int run, int step) {
  const std::span columns = access.columns.axes;
  if (columns.empty() || columns.back().stride != step || columns.back().length % run != 0) {
    return false;
  }
  const auto is_aligned = [&](const Access::Axis& axis) { return axis.stride % run == 0; };
  return step == 0 || ((access.rows.offset + access.columns.offset) % run == 0 &&
                       std::ranges::all_of(access.rows.axes, is_aligned) &&
                       std::ranges::all_of(columns.first(columns.size() - 1), is_aligned));
}

std::string split_type(const SplitAccess& access) {
  return fmt::format("Split<Walk<{}>, Walk<{}>>", access_arguments(access.rows),
                     access_arguments(access.columns));
}

}  // namespace

std::optional<std::string> refuse_image(const std::optional<Unfolded>& windows) {
  // In place of padding, kernels read some element of the image.
  if (windows && std::ranges::count(windows->patches.axes, 0, &PaddedAxis::length) > 0) {
    return "its image is empty";
  }
  return std::nullopt;
}

Patches transposed(Patches patches) {
  const auto flip = [](SplitAccess& access) { std::swap(access.rows, access.columns); };
  flip(patches.padded);
  flip(patches.inside);
  for (Patches::Bound& bound : patches.bounds) flip(bound.coordinate);
  return patches;
}

int run_along_rows(const Patches& patches, int limit) {
  int run = limit;
  const auto keeps_runs_whole = [&](const Patches::Bound& bound) {
    return moves_in_runs(bound.coordinate, run, 0) ||
           (moves_in_runs(bound.coordinate, run, 1) && bound.length % run == 0);
  };
  while (run > 1 && !(moves_in_runs(patches.inside, run, 1) &&
                      std::ranges::all_of(patches.bounds, keeps_runs_whole))) {
    run /= 2;
  }
  return run;
}

std::int64_t padded_elements(const Patches& patches) {
  std::int64_t elements = 1;
  for (const auto& axis : patches.axes) elements *= axis.padded();
  return elements;
}

void add_layout(ScheduleBuilder& builder, Config& config, const Patches& patches) {
  std::string arguments = split_type(patches.inside);
  for (const Patches::Bound& bound : patches.bounds) {
    arguments += fmt::format(", Bound<{}, {}>", split_type(bound.coordinate), bound.length);
  }
  config.type("Layout", fmt::format("Patches<Index, {}>", arguments));
  if (patches.fill) config.load("Fill", builder.bind(*patches.fill));
}

}  // namespace topos::detail::gpu
