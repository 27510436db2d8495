#include <algorithm>

#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::DenseOperands> kMap{"map", "map", "DenseOperands"};
constexpr KernelFamily<kernels::DenseOperands> kMapTransposing{"map", "map_transposing",
                                                               "DenseOperands"};
constexpr KernelFamily<kernels::RequireOperands> kRequire{"map", "require", "RequireOperands"};
constexpr KernelFamily<kernels::RequireOperands> kNameIndex{"map", "name_index", "RequireOperands"};
constexpr KernelFamily<kernels::CopyOperands> kAddChunks{"map", "add_chunks", "CopyOperands"};

template <class Operands>
ElementwiseLaunch<Operands> instantiate(ScheduleBuilder& builder,
                                        const KernelFamily<Operands>& family, std::int64_t elements,
                                        const BoundExpression& value) {
  const int pack = pack_for(value.expression);
  Config config(kBlockThreads, builder.needs_wide_index({elements}, {&value}));
  config.size("kElements", elements).constant("kPack", pack).load("Value", value);
  return {builder.instantiate(family, config),
          launch_over(builder.limits(), parts(elements, pack))};
}

/// The length of the result's rows, if the expression's large loads are all transposed.
std::optional<std::int64_t> transposed_columns(const Expression& expression) {
  std::optional<std::int64_t> columns;
  for (const Expression::Node& node : expression.nodes) {
    const std::vector<Access::Axis>& axes = node.access.axes;
    // What is repeated is small, and comes from the cache in any order.
    if (node.kind != Expression::Node::Kind::load || axes.empty() || node.access.repeats())
      continue;
    if (axes.size() < 2) return std::nullopt;
    const Access::Axis& rows = axes[axes.size() - 2];
    const std::int64_t length = axes.back().length;
    if (rows.stride != 1 || std::min(rows.length, length) < kTransposeSide / 2 ||
        columns.value_or(length) != length) {
      return std::nullopt;
    }
    columns = length;
  }
  return columns;
}

/// A square of twice the side gives a thread 16 loads in flight and not 4. It is taken where
/// little of it would lie outside the matrix, and there are squares enough for the device.
int side_for(const Expression& expression, std::int64_t rows, std::int64_t columns,
             const Limits& limits) {
  constexpr std::int64_t kLarge = 2 * kTransposeSide;
  constexpr int kLargePasses = kLarge * kLarge / kBlockThreads;
  constexpr std::int64_t kSquaresEach = 4;
  const auto fills = [](std::int64_t length) {
    return length % kLarge == 0 || length > kSquaresEach * kLarge;
  };
  const bool is_light =
      copies_of(expression) >= kLargePasses && pack_for(expression) >= pack_of(DType::f32);
  const bool is_large = fills(rows) && fills(columns) &&
                        rows * columns >= kLarge * kLarge * kSquaresEach * limits.multiprocessors;
  return is_light && is_large ? kLarge : kTransposeSide;
}

}  // namespace

Launch launch_over_squares(const Limits& limits, std::int64_t rows, std::int64_t columns,
                           int side) {
  return launch_over(limits, parts(rows, side) * parts(columns, side), 1);
}

int pack_for(const Expression& expression) {
  constexpr int kMostLoadedValues = 64;
  int pack = kernels::kPackBytes;
  int loads = 0;
  for (const Expression::Node& node : expression.nodes) {
    pack = std::min(pack, pack_of(node.dtype));
    if (node.kind == Expression::Node::Kind::load && !node.access.is_uniform()) ++loads;
  }
  while (pack > 1 && pack * loads > kMostLoadedValues) pack /= 2;
  return pack;
}

int copies_of(const Expression& expression) {
  constexpr int kMostCopies = 16;
  return std::clamp(static_cast<int>(kMostNodes / expression.nodes.size()), 1, kMostCopies);
}

BoundExpression load_of(Reference source, DType dtype, Access access) {
  return {{{{.kind = Expression::Node::Kind::load, .dtype = dtype, .access = std::move(access)}}},
          {source}};
}

MapLaunch instantiate_map(ScheduleBuilder& builder, std::int64_t elements,
                          const BoundExpression& value) {
  const std::optional<std::int64_t> columns = transposed_columns(value.expression);
  if (!columns) return instantiate(builder, kMap, elements, value);
  const int side = side_for(value.expression, elements / *columns, *columns, builder.limits());
  Config config(kBlockThreads, builder.needs_wide_index({elements}, {&value}));
  config.type("T", value.expression.dtype())
      .size("kElements", elements)
      .size("kColumns", *columns)
      .constant("kSide", side)
      .load("Value", value);
  return {builder.instantiate(kMapTransposing, config),
          launch_over_squares(builder.limits(), elements / *columns, *columns, side)};
}

void launch_add_chunks(ScheduleBuilder& builder, const Partials& partials,
                       const BoundExpression& epilogue, Reference result) {
  // Many chunks mean few elements, which are better distributed over many threads.
  const int pack =
      partials.chunks == 1 ? std::min(pack_for(epilogue.expression), pack_of(partials.dtype)) : 1;
  Config config(kBlockThreads,
                builder.needs_wide_index({partials.chunks * partials.elements}, {&epilogue}));
  config.size("kElements", partials.elements)
      .size("kChunks", partials.chunks)
      .constant("kPack", pack)
      .epilogue(partials.dtype, epilogue);
  builder.launch(kAddChunks, config, parts(partials.elements, pack), {partials.place, result});
}

void lower(ScheduleBuilder& builder, const MapStep& step, Reference result) {
  const auto [kernel, shape] = instantiate_map(builder, step.elements, builder.bind(step.value));
  builder.launch(kernel, shape, {result});
}

void lower(ScheduleBuilder& builder, const RequireStep& step, Reference /*no result*/) {
  if (step.shape.elements() == 0) return;
  const auto [kernel, shape] =
      instantiate(builder, kRequire, step.shape.elements(), builder.bind(step.condition));
  const kernels::RequireOperands operands{{kErrorWordSlot, 0},
                                          builder.condition({step.message, step.shape})};
  builder.launch(kernel, shape, operands);
  if (!step.indices) return;
  builder.launch(
      instantiate(builder, kNameIndex, step.shape.elements(), builder.bind(*step.indices)).kernel,
      launch_over(builder.limits(), 1), operands);
}

}  // namespace topos::detail::gpu
