#include <numeric>

#include <fmt/format.h>

#include "backends/gpu/lower/steps.hpp"

namespace topos::detail::gpu {
namespace {

constexpr KernelFamily<kernels::DenseOperands> kPlaceRows{"join", "place_rows", "DenseOperands"};
constexpr KernelFamily<kernels::DenseOperands> kPad{"join", "pad", "DenseOperands"};

/// The widest pack for `value` that divides all of `lengths`.
int pack_dividing(const Expression& value, std::initializer_list<std::int64_t> lengths) {
  std::int64_t pack = pack_for(value);
  for (const std::int64_t length : lengths) pack = std::gcd(pack, length);
  return static_cast<int>(pack);
}

}  // namespace

void lower(ScheduleBuilder& builder, const ConcatenateStep& step, Reference result) {
  for (const ConcatenateStep::Piece& piece : step.pieces) {
    const BoundExpression value = builder.bind(piece.value);
    const int pack = pack_dividing(piece.value, {step.width, piece.first_column, piece.width});
    const std::int64_t elements = step.rows * piece.width;
    // The piece's place is in its reference, so that pieces of one form share a kernel.
    const auto first = static_cast<std::int64_t>(piece.first_column * size_of(piece.value.dtype()));
    Config config(kBlockThreads, builder.needs_wide_index({step.rows * step.width}, {&value}));
    config.size("kElements", elements)
        .constant("kPack", pack)
        .size("kWidth", piece.width)
        .size("kStride", step.width)
        .load("Value", value);
    builder.launch(kPlaceRows, config, elements / pack, {{result.slot, result.offset + first}});
  }
}

void lower(ScheduleBuilder& builder, const PadStep& step, Reference result) {
  const BoundExpression value = builder.bind(step.value);
  const BoundExpression fill = builder.bind(step.fill);
  const PaddedAxis& last = step.axes.back();
  const int pack = pack_dividing(step.value, {last.before, last.length, last.after});
  std::int64_t elements = 1;
  std::string axes;
  for (const PaddedAxis& axis : step.axes) {
    elements *= axis.padded();
    axes.insert(0,
                fmt::format(", PaddedAxis<{}, {}, {}>", axis.before, axis.length, axis.padded()));
  }
  Config config(kBlockThreads, builder.needs_wide_index({elements}, {&value, &fill}));
  config.size("kElements", elements)
      .constant("kPack", pack)
      .type("Frame", fmt::format("Borders<Index{}>", axes))
      .load("Value", value)
      .load("Fill", fill);
  builder.launch(kPad, config, elements / pack, {result});
}

}  // namespace topos::detail::gpu
