// Finds the products and reductions that read sliding windows. Any views may stand between the
// pad, the unfolds and the reader, so the order in which they were written does not matter.

#include <algorithm>

#include <fmt/format.h>

#include "core/ops/primitives.hpp"
#include "core/plan/candidate.hpp"
#include "core/plan/heavy.hpp"
#include "core/tensor/order.hpp"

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
  std::vector<std::int64_t> padded_lengths;
  std::vector<std::int64_t> lengths;
  for (const PaddedAxis& axis : axes) {
    padded_lengths.push_back(axis.padded());
    lengths.push_back(axis.length);
  }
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

std::optional<Unfolded> as_matrix(const Graph& graph, const Reading& reading, std::int64_t width,
                                  std::vector<std::string>& notes) {
  Unfolded unfolded{.image = reading.value,
                    .casts = {reading.casts.rbegin(), reading.casts.rend()}};
  std::vector<PaddedAxis> axes{{0, graph.form(reading.value).shape.elements(), 0}};
  if (const Equation* pad = graph.producer(reading.value); pad && pad->family() == Family::pad) {
    unfolded.image = pad->operands[0];
    unfolded.fill = pad->operands[1];
    axes = padded_axes(graph.form(unfolded.image).shape, std::get<Borders>(pad->attributes));
  }
  std::optional<Patches> patches = patches_of(std::move(axes), reading.access, width);
  if (!patches) {
    notes.push_back(fmt::format("the windows of {} are reshaped across the rows of the image",
                                value_name(reading.value)));
    return std::nullopt;
  }
  unfolded.patches = std::move(*patches);
  return unfolded;
}

/// Whether `value` is elementwise work, within `reach` equations, on a product that nothing else
/// reads.
bool follows_product(const Graph& graph, ValueId value, int reach) {
  const Equation* equation = graph.producer(value);
  if (equation == nullptr || reach == 0) return false;
  if (equation->family() == Family::matmul) return true;
  if (equation->family() == Family::view) {
    const auto access =
        graph.through(*equation, Access::identity(graph.form(value).shape.elements()));
    if (!access || !access->is_identity()) return false;
  } else if (equation->family() != Family::elementwise) {
    return false;
  }
  return std::ranges::any_of(equation->operands, [&](ValueId operand) {
    return graph.is_private(operand) && follows_product(graph, operand, reach - 1);
  });
}

}  // namespace

void match_window_products(const Graph& graph, Discovery& discovery) {
  for (EquationIndex index = 0; index < graph.program().equations.size(); ++index) {
    const Equation& product = graph.equation(index);
    if (product.family() != Family::matmul || graph.is_empty(product.results[0])) continue;
    const auto factor = [&](ValueId operand) {
      const Shape& shape = graph.form(operand).shape;
      const auto reading = behind_windows(graph, {operand, Access::identity(shape.elements())});
      return reading ? as_matrix(graph, *reading, shape[2], discovery.notes) : std::nullopt;
    };
    const Shape& left = graph.form(product.operands[0]).shape;
    WindowProduct found{left[0], left[1], left[2], factor(product.operands[0]),
                        factor(product.operands[1])};
    if (!found.left && !found.right) continue;
    discovery.candidates.push_back(
        {FusedPattern::window_product, {index}, product.results[0], std::move(found)});
  }
}

void match_reduce_windows(const Graph& graph, Discovery& discovery) {
  constexpr int kLongestStore = 16;
  for (EquationIndex index = 0; index < graph.program().equations.size(); ++index) {
    const Equation& reduce = graph.equation(index);
    if (reduce.family() != Family::reduce || graph.is_empty(reduce.results[0])) continue;
    const ReducedSpace space = reduced_space(graph, reduce, /*inner_axes=*/0);
    const auto reading = behind_windows(graph, {reduce.operands[0], space.access});
    if (!reading || reading->taps != space.length || space.length > kReduceBlock) continue;
    if (auto windows = as_matrix(graph, *reading, space.length, discovery.notes)) {
      const bool rides = follows_product(graph, windows->image, kLongestStore);
      discovery.candidates.push_back(
          {FusedPattern::reduce_window,
           {index},
           reduce.results[0],
           ReduceWindow{space.outer, space.length, std::move(*windows), rides}});
    }
  }
}

}  // namespace topos::detail
