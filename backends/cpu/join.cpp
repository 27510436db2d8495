// The kernels that write expressions into parts of their result: concatenate and pad.

#include <algorithm>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail::cpu {
namespace {

/// Writes `value`, whose index space is [rows, width], with each row at the element of `result`
/// that `starts` gives for it.
class RowWriter {
 public:
  RowWriter(const Expression& value, std::int64_t rows, std::int64_t width, Access starts,
            Target target)
      : value_(value, target, rows * width),
        elements_(rows * width),
        width_(width),
        starts_(std::move(starts)) {}

  void run(const Frame& frame, std::byte* result) const {
    constexpr std::int64_t kTask = 32 * kStrip;
    parallel(divide_up(elements_, kTask), elements_ * value_.cost(), [&](Tasks& tasks) {
      Strips::Evaluator value(value_, frame);
      while (const auto task = tasks.next()) {
        const Piece piece(*task, kTask, elements_);
        for (std::int64_t begin = piece.begin; begin < piece.end(); begin += kStrip) {
          const std::int64_t count = std::min(kStrip, piece.end() - begin);
          place(static_cast<const std::byte*>(value.read(begin, count)), begin, count, result);
        }
      }
    });
  }

 private:
  void place(const std::byte* strip, std::int64_t begin, std::int64_t count,
             std::byte* result) const {
    const std::size_t size = value_.size();
    std::int64_t column = begin % width_;
    for (std::int64_t row = begin / width_; count > 0; ++row, column = 0) {
      const std::int64_t part = std::min(width_ - column, count);
      std::copy_n(strip, part * size, result + (starts_.position(row) + column) * size);
      strip += part * size;
      count -= part;
    }
  }

  Strips value_;
  std::int64_t elements_, width_;
  Access starts_;
};

std::unique_ptr<Kernel> joining(std::vector<RowWriter> writers) {
  auto run = [parts = std::move(writers)](const Frame& frame, std::byte* result) {
    for (const RowWriter& part : parts) part.run(frame, result);
  };
  return kernel_of("strips, copied by rows", std::move(run));
}

/// The expression of one element, at every one of `elements` indices.
Expression repeated(Expression scalar, std::int64_t elements) {
  for (Expression::Node& node : scalar.nodes)
    node.access = Access::of({{elements, 0}}, node.access.offset);
  return scalar;
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ConcatenateStep& step, const Context& context) {
  return joining(map_to_vector(step.pieces, [&](const ConcatenateStep::Piece& piece) {
    return RowWriter(piece.value, step.rows, piece.width,
                     Access::of({{step.rows, step.width}}, piece.first_column), context.target);
  }));
}

// Each axis has two borders in each row that is inside on all the axes before it.
std::unique_ptr<Kernel> make_kernel(const PadStep& step, const Context& context) {
  std::int64_t stride = 1;
  for (const PaddedAxis& axis : step.axes) stride *= axis.padded();

  std::vector<RowWriter> parts;
  std::vector<Access::Axis> inside;
  std::int64_t rows = 1;
  std::int64_t offset = 0;
  for (const PaddedAxis& axis : step.axes) {
    stride /= axis.padded();
    const auto add = [&](const Expression& value, std::int64_t first, std::int64_t length) {
      if (length == 0) return;
      parts.emplace_back(value, rows, length * stride, Access::of(inside, offset + first * stride),
                         context.target);
    };
    add(repeated(step.fill, rows * axis.before * stride), 0, axis.before);
    add(repeated(step.fill, rows * axis.after * stride), axis.before + axis.length, axis.after);
    if (&axis == &step.axes.back()) add(step.value, axis.before, axis.length);
    inside.push_back({axis.length, stride});
    rows *= axis.length;
    offset += axis.before * stride;
  }
  return joining(std::move(parts));
}

}  // namespace topos::detail::cpu
