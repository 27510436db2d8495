#include "core/plan/patterns/unfolded.hpp"

#include <fmt/format.h>

#include "core/ops/primitives.hpp"
#include "core/plan/candidate.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {
namespace {

/// A point on the way from an operand up to its image.
struct Reading {
  ValueId value;
  Access access;
  /// The last cast is first.
  std::vector<DType> casts;
  /// The elements of one window of the unfolds so far.
  std::int64_t taps = 1;
};

/// Follows views and casts up to a pad or, with none, to the operand of the first unfold. Gives
/// nothing if there is no unfold on the way.
std::optional<Reading> behind_windows(const Graph& graph, Reading reading) {
  std::optional<Reading> unfolded;
  while (const Equation* equation = graph.producer(reading.value)) {
    if (equation->family() == Family::pad && unfolded) return reading;
    if (equation->primitive == &kCast) {
      reading.casts.push_back(graph.form(reading.value).dtype);
    } else {
      const auto access = equation->family() == Family::view
                              ? graph.through(*equation, reading.access)
                              : std::nullopt;
      if (!access) break;
      reading.access = *access;
    }
    reading.value = equation->operands[0];
    if (const auto* window = std::get_if<Window>(&equation->attributes)) {
      reading.taps *= window->size;
      unfolded = reading;
    }
  }
  return unfolded;
}

/// The patches that `access` to a padded image reads, as a matrix of `width` columns, if strides
/// can say them.
std::optional<Patches> patches_of(std::vector<PaddedAxis> axes, const Access& access,
                                  std::int64_t width) {
  const Shape padded_lengths = map_to_vector(axes, &PaddedAxis::padded);
  const Shape lengths = map_to_vector(axes, &PaddedAxis::length);
  bool expressible = true;
  // The sum of each coordinate, counted from the start of the image, times its weight.
  const auto weighted = [&](Strides weights) {
    for (std::size_t i = 0; i < axes.size(); ++i)
      weights.offset -= axes[i].before * weights.strides[i];
    const auto sum = through_view(access, padded_lengths, weights);
    const auto split = sum ? split_at(*sum, width) : std::nullopt;
    expressible &= split.has_value();
    return split.value_or(SplitAccess{});
  };

  const auto padded = split_at(access, width);
  if (!padded) return std::nullopt;
  Patches patches{.padded = *padded, .inside = weighted(Strides::row_major(lengths))};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].padded() == axes[i].length) continue;
    Strides only{std::vector<std::int64_t>(axes.size())};
    only.strides[i] = 1;
    patches.bounds.push_back({weighted(only), axes[i].length});
  }
  patches.axes = std::move(axes);
  return expressible ? std::optional(patches) : std::nullopt;
}

}  // namespace

std::optional<Unfolded> Unfolded::find(const Graph& graph, ValueId operand, const Access& access,
                                       Rows rows, std::vector<std::string>& notes) {
  const std::optional<Reading> found = behind_windows(graph, {operand, access});
  if (!found || (rows.are_windows && found->taps != rows.width)) return std::nullopt;
  const Reading& reading = *found;
  Unfolded unfolded{.image = reading.value,
                    .casts = {reading.casts.rbegin(), reading.casts.rend()}};
  std::vector<PaddedAxis> axes{{0, graph.form(reading.value).shape.elements(), 0}};
  if (const Equation* pad = graph.producer(reading.value); pad && pad->family() == Family::pad) {
    unfolded.image = pad->operands[0];
    unfolded.fill = pad->operands[1];
    axes = padded_axes(graph.form(unfolded.image).shape, std::get<Borders>(pad->attributes));
  }
  std::optional<Patches> patches = patches_of(std::move(axes), reading.access, rows.width);
  if (!patches) {
    notes.push_back(fmt::format("the windows of {} are reshaped across the rows of the image",
                                value_name(reading.value)));
    return std::nullopt;
  }
  unfolded.patches = std::move(*patches);
  return unfolded;
}

std::pair<Expression, Patches> Unfolded::load(StepBuilder& builder) const {
  const auto with_casts = [&](ValueId value) {
    Expression expression = builder.load(value, {.later_nodes = casts.size()});
    for (const DType dtype : casts) {
      expression.nodes.push_back({.kind = Expression::Node::Kind::apply,
                                  .dtype = dtype,
                                  .primitive = &kCast,
                                  .operands = {expression.nodes.size() - 1}});
    }
    return expression;
  };
  Patches filled = patches;
  if (fill) filled.fill = with_casts(*fill);
  return {with_casts(image), std::move(filled)};
}

}  // namespace topos::detail
