#include "core/ops/unfold.hpp"

#include <algorithm>

namespace topos {
namespace detail {
namespace {

void check_unfold(const Application& at) {
  const auto& [axis, size, slide] = at.attribute<Window>();
  expect_axis(axis, at.x[0].shape.rank());
  expect(window_span("its window", size, slide) <= at.x[0].shape[axis], "a window that fits");
}

void check_fold(const Application& at) {
  expect_accumulator_dtype(at.x[0]);
  expect_elements(at.x[0]);
  const auto& [axis, length, slide] = at.attribute<Folding>();
  const Shape& shape = at.x[0].shape;
  expect_axis(axis, shape.rank() - 1);
  const std::int64_t span = window_span("its window", shape[-1], slide);
  expect(length >= span && (length - span) / slide.stride + 1 == shape[axis],
         "a length that unfolds to the operand's windows");
}

}  // namespace

constexpr Primitive kUnfold{
    .name = "unfold",
    .family = Family::view,
    .takes = {1, kAnyDType, kKind<Window>},
    .check = check_unfold,
    .forms = [](const Application& at) -> std::vector<Form> {
      const auto& [axis, size, slide] = at.attribute<Window>();
      std::vector<std::int64_t> lengths = at.x[0].shape.lengths();
      lengths[axis] = (lengths[axis] - window_span("unfold", size, slide)) / slide.stride + 1;
      lengths.push_back(size);
      return {{at.x[0].dtype, lengths}};
    },
    .strides = [](const Attributes& attributes, const Shape& operand) -> Strides {
      const auto& [axis, size, slide] = std::get<Window>(attributes);
      Strides view = Strides::row_major(operand);
      // A step past the end is never taken, and may be too large to multiply.
      const auto step = [&, length = operand[axis], unit = view.strides[axis]](std::int64_t by) {
        return std::min(by, length) * unit;
      };
      view.strides[axis] = step(slide.stride);
      view.strides.push_back(step(slide.dilation));
      return view;
    },
    .jvp = linear_jvp,
    .transpose =
        [](const Transposing& at, std::size_t, const Tensor& dy) {
          const auto& window = at.attribute<Window>();
          return fold(dy, window.axis, at.forms[0].shape[window.axis], window.slide);
        },
    .vmap = next_axis_vmap<Window>,
    .sharding = whole_axis_sharding<Window>,
};

constexpr Primitive kFold{
    .name = "fold",
    .family = Family::fold,
    .takes = {1, kNumbers, kKind<Folding>},
    .check = check_fold,
    .forms = [](const Application& at) -> std::vector<Form> {
      const auto& folding = at.attribute<Folding>();
      std::vector<std::int64_t> lengths = at.x[0].shape.lengths();
      lengths[folding.axis] = folding.length;
      lengths.pop_back();
      return {{at.x[0].dtype, lengths}};
    },
    .jvp = linear_jvp,
    .transpose =
        [](const Transposing& at, std::size_t, const Tensor& dy) {
          const auto& folding = at.attribute<Folding>();
          return unfold(dy, folding.axis, at.forms[0].shape[-1], folding.slide);
        },
    .vmap =
        [](const Batched& at) {
          const auto& [axis, length, slide] = at.attribute<Folding>();
          return fold(at.x[0], axis + 1, length, slide);
        },
    .sharding =
        [](const Application& at) {
          AxisMap map = whole_axis_sharding<Folding>(at);
          map.fates[0].pop_back();
          return map;
        },
};

std::int64_t window_span(std::string_view operation, std::int64_t size, Slide slide) {
  if (size < 1 || slide.stride < 1 || slide.dilation < 1 || slide.stride > kLongestAxis ||
      slide.dilation > kLongestAxis / size) {
    fail("{}: a window has the size {}, stride {} and dilation {}; expected each from 1 to 2^59",
         operation, size, slide.stride, slide.dilation);
  }
  return (size - 1) * slide.dilation + 1;
}

Geometry::Geometry(std::string_view operation_name, const Shape& image, const Shape& window_shape,
                   std::vector<Slide> given_slides, std::vector<Padding> given_padding)
    : operation(operation_name),
      window(window_shape),
      slides(std::move(given_slides)),
      padding(std::move(given_padding)) {
  if (rank() < 1 || image.rank() != rank() + 2) {
    fail(
        "{}: the image is {}, but the window is {}; expected a batch, channels, and one axis for "
        "each of the window's",
        operation, image, window);
  }
  if (slides.empty()) slides.resize(rank());
  if (padding.empty()) padding.resize(rank());
  if (std::ssize(slides) != rank() || std::ssize(padding) != rank()) {
    fail("{}: there are {} slides and {} paddings for {} spatial axes", operation, slides.size(),
         padding.size(), rank());
  }
  for (int axis = 0; axis < rank(); ++axis) span(axis);
}

Tensor Geometry::padded(const Tensor& image, int first_axis, const Operand& fill) const {
  for (const auto [before, after] : padding) {
    if (std::min(before, after) < 0)
      fail("{}: the padding is ({}, {}); expected 0 or more", operation, before, after);
  }
  std::vector<Padding> borders(image.rank());
  std::ranges::copy(padding, borders.begin() + first_axis);
  return pad(image, borders, fill);
}

Tensor Geometry::windows(const Tensor& image, int first_axis) const {
  Tensor result = image;
  for (int axis = 0; axis < rank(); ++axis) {
    if (span(axis) > image.shape()[first_axis + axis]) {
      fail("{}: a window spans {} positions, but spatial axis {} has {} with its padding",
           operation, span(axis), axis, image.shape()[first_axis + axis]);
    }
    result = unfold(result, first_axis + axis, window[axis], slides[axis]);
  }
  return result;
}

}  // namespace detail

using namespace detail;

Tensor unfold(const Tensor& x, int axis, std::int64_t size, Slide slide) {
  axis = resolve_axis("unfold", axis, x.shape());
  if (const std::int64_t span = window_span("unfold", size, slide); span > x.shape()[axis]) {
    fail("unfold: a window spans {} positions, but axis {} of {} has fewer", span, axis, x.shape());
  }
  return bind(kUnfold, Window{axis, size, slide}, {x});
}

Tensor fold(const Tensor& windows, int axis, std::int64_t length, Slide slide) {
  if (windows.rank() < 2)
    fail("fold: the windows have the shape {}; expected two axes or more", windows.shape());
  const Shape outer = with_axis(windows.shape(), windows.rank() - 1, {});
  axis = resolve_axis("fold", axis, outer);
  const std::int64_t span = window_span("fold", windows.shape()[-1], slide);
  if (length < span || (length - span) / slide.stride + 1 != outer[axis]) {
    fail("fold: an axis of {} does not unfold to {} windows that span {}, {} apart", length,
         outer[axis], span, slide.stride);
  }
  kFold.takes.dtypes.check("fold", windows.dtype());
  const Shape shape = with_axis(outer, axis, {length});
  if (shape.elements() == 0) return placed_like(windows, zeros(shape, windows.dtype()));
  return as_one_operation([&] {
    const std::int64_t size = windows.shape()[-1];
    if (span == size && (slide.stride == size || outer[axis] == 1)) {
      const std::int64_t filled = outer[axis] * size;
      const Tensor beside = move_axis(windows, windows.rank() - 1, axis + 1);
      return pad_axis(reshape(beside, with_axis(outer, axis, {filled})), axis,
                      {0, length - filled});
    }
    const Tensor wide = cast(windows, accumulator_dtype(windows.dtype()));
    return cast(bind(kFold, Folding{axis, length, slide}, {wide}), windows.dtype());
  });
}

}  // namespace topos
