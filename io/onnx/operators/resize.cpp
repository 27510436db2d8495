// Resizes one axis at a time. Which elements each output reads, and with what weights, depends on
// the lengths alone, so those tables are made on the host.

#include <algorithm>
#include <cmath>

#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

/// Bounds the tables, which have an entry for each tap at each position of a resized axis.
constexpr double kLongestResized = 1 << 24;

enum class Interpolation : std::uint8_t { nearest, linear, cubic };
using Rounding = double (*)(double source);
enum class Aspect : std::uint8_t { stretch, not_larger, not_smaller };
enum class Mapping : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

constexpr auto kOlderInterpolations = std::to_array<Meaning<Interpolation>>(
    {{"nearest", Interpolation::nearest}, {"linear", Interpolation::linear}});

constexpr auto kInterpolations =
    std::to_array<Meaning<Interpolation>>({{"nearest", Interpolation::nearest},
                                           {"linear", Interpolation::linear},
                                           {"cubic", Interpolation::cubic}});

constexpr auto kRoundings = std::to_array<Meaning<Rounding>>(
    {{"round_prefer_floor", [](double source) { return std::ceil(source - 0.5); }},
     {"round_prefer_ceil", [](double source) { return std::floor(source + 0.5); }},
     {"floor", [](double source) { return std::floor(source); }},
     {"ceil", [](double source) { return std::ceil(source); }}});

constexpr auto kAspects = std::to_array<Meaning<Aspect>>({{"stretch", Aspect::stretch},
                                                          {"not_larger", Aspect::not_larger},
                                                          {"not_smaller", Aspect::not_smaller}});

constexpr auto kMappings =
    std::to_array<Meaning<Mapping>>({{"half_pixel", Mapping::half_pixel},
                                     {"half_pixel_symmetric", Mapping::half_pixel_symmetric},
                                     {"pytorch_half_pixel", Mapping::pytorch_half_pixel},
                                     {"align_corners", Mapping::align_corners},
                                     {"asymmetric", Mapping::asymmetric},
                                     {"tf_half_pixel_for_nn", Mapping::tf_half_pixel_for_nn},
                                     {"tf_crop_and_resize", Mapping::tf_crop_and_resize}});

/// The defaults are those of Upsample, and of Resize at opset 10.
struct Method {
  Interpolation interpolation = Interpolation::nearest;
  Mapping mapping = Mapping::asymmetric;
  Rounding rounding = [](double source) { return std::floor(source); };
  double cubic_coefficient = 0;
  bool exclude_outside = false;
  bool antialias = false;
  double extrapolation = 0;
};

/// What becomes of one axis.
struct Stretch {
  int axis = 0;
  double from = 0;
  /// The length times the scale, and that as a whole number.
  double scaled = 0;
  double to = 0;
  /// The part that tf_crop_and_resize keeps.
  double start = 0;
  double end = 1;

  /// Multiplies first, so that a result that should be whole is.
  double unscaled(double position) const { return position * from / scaled; }
};

double source_of(double position, const Stretch& stretch, Mapping mapping) {
  const double last = stretch.from - 1;
  const double centred = stretch.unscaled(position + 0.5) - 0.5;
  switch (mapping) {
    case Mapping::half_pixel:
      break;
    case Mapping::half_pixel_symmetric:
      return stretch.from / 2 * (1 - stretch.to / stretch.scaled) + centred;
    case Mapping::pytorch_half_pixel:
      return stretch.to > 1 ? centred : 0;
    case Mapping::align_corners:
      return stretch.to > 1 ? position * last / (stretch.to - 1) : 0;
    case Mapping::asymmetric:
      return stretch.unscaled(position);
    case Mapping::tf_half_pixel_for_nn:
      return stretch.unscaled(position + 0.5);
    case Mapping::tf_crop_and_resize:
      if (stretch.to == 1) return (stretch.start + stretch.end) / 2 * last;
      return stretch.start * last +
             position * (stretch.end - stretch.start) * last / (stretch.to - 1);
  }
  return centred;
}

/// The triangle, or Keys's cubic.
double filter_at(double distance, const Method& method) {
  if (method.interpolation == Interpolation::linear) return std::max(1 - distance, 0.0);
  const double a = method.cubic_coefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// Positions beyond the ends read the elements at the ends.
Tensor read_at(const Tensor& x, const Reals& places, const Stretch& stretch) {
  const Integers indices = map_to_vector(places, [&](double place) {
    return static_cast<std::int64_t>(std::clamp(place, 0.0, stretch.from - 1));
  });
  return take(x, tensor(indices, {std::ssize(indices)}), stretch.axis, OutOfRange::clamp);
}

Tensor interpolate(const Tensor& x, const Reals& sources, const Stretch& stretch,
                   const Method& method) {
  const double blur = method.antialias ? std::max(stretch.from / stretch.scaled, 1.0) : 1;
  const int radius = method.interpolation == Interpolation::cubic ? 2 : 1;
  const auto reach = static_cast<std::int64_t>(std::ceil(radius * blur));
  const std::int64_t taps = 2 * reach;
  if (stretch.to * taps > kLongestResized) {
    fail("axis {} would take {} taps at each of {} positions; the limit is {} in all", stretch.axis,
         taps, stretch.to, kLongestResized);
  }

  Reals places;
  Reals weights;
  for (const double source : sources) {
    double total = 0;
    for (std::int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const double place = places.emplace_back(std::floor(source) + tap);
      const bool excluded = method.exclude_outside && (place < 0 || place >= stretch.from);
      total +=
          weights.emplace_back(excluded ? 0 : filter_at(std::abs(place - source) / blur, method));
    }
    for (double& weight : std::span(weights).last(taps)) weight /= total;
  }

  const int axis = stretch.axis;
  const Tensor weight = cast(tensor(weights, {std::ssize(weights)}), x.dtype());
  const Tensor terms = read_at(x, places, stretch) * along_axis(weight, axis, x.rank());
  return sum(reshape(terms, with_axis(x.shape(), axis, {std::ssize(sources), taps})), {axis + 1});
}

Reals sources_of(const Stretch& stretch, Mapping mapping) {
  if (!(stretch.to >= 1 && stretch.to <= kLongestResized) || stretch.from == 0 ||
      stretch.from > kLongestResized) {
    fail("axis {} would go from {} to {}; expected lengths from 1 to {}", stretch.axis,
         stretch.from, stretch.to, kLongestResized);
  }
  Reals sources(static_cast<std::size_t>(stretch.to));
  for (std::size_t position = 0; position < sources.size(); ++position) {
    sources[position] = source_of(position, stretch, mapping);
    if (!std::isfinite(sources[position])) fail("expected a finite roi");
  }
  return sources;
}

Tensor resize(const Tensor& image, const std::vector<Stretch>& stretches, const Method& method) {
  const bool nearest = method.interpolation == Interpolation::nearest;
  if (!nearest && !is_floating(image.dtype())) {
    fail("interpolating {} is not supported, except in the mode nearest", image.dtype());
  }
  Tensor x = nearest ? image : widened(image);
  Tensor inside = scalar(true);
  for (const Stretch& stretch : stretches) {
    if (stretch.scaled == stretch.from && stretch.start == 0 && stretch.end == 1) continue;
    const Reals sources = sources_of(stretch, method.mapping);
    const Tensor source =
        along_axis(tensor(sources, {std::ssize(sources)}), stretch.axis, x.rank());
    inside = inside & (source >= 0) & (source <= stretch.from - 1);
    x = nearest ? read_at(x, map_to_vector(sources, method.rounding), stretch)
                : interpolate(x, sources, stretch, method);
  }
  if (method.mapping == Mapping::tf_crop_and_resize) {
    x = where(inside, x, cast(scalar(method.extrapolation), x.dtype()));
  }
  return cast(x, image.dtype());
}

std::vector<Stretch> by_scales(const Tensor& x, const Axes& axes, const Reals& scales) {
  check_count("scales", scales.size(), axes.size());
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto from = static_cast<double>(x.shape()[axes[i]]);
    // The scale is an f32, so 10 * 0.7 reaches 7 only if the product is rounded to f32 too.
    const double scaled = from * scales[i];
    stretches.push_back({axes[i], from, scaled, std::floor(static_cast<float>(scaled))});
  }
  return stretches;
}

std::vector<Stretch> by_sizes(const Tensor& x, const Axes& axes, const Integers& sizes,
                              Aspect aspect) {
  check_count("sizes", sizes.size(), axes.size());
  std::vector<Stretch> stretches;
  Reals scales;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto from = static_cast<double>(x.shape()[axes[i]]);
    const auto to = static_cast<double>(sizes[i]);
    stretches.push_back({axes[i], from, to, to});
    scales.push_back(to / from);
  }
  if (aspect == Aspect::stretch) return stretches;
  const auto [least, most] = std::ranges::minmax(scales);
  for (Stretch& stretch : stretches) {
    stretch.scaled = stretch.from * (aspect == Aspect::not_larger ? least : most);
    stretch.to = std::round(stretch.scaled);
  }
  return stretches;
}

/// Upsample, and Resize at opset 10.
Tensor lower_upsample(Call& call) {
  const Tensor x = call.input(0);
  const Reals scales =
      call.opset() < 9 ? call.required<Reals>("scales") : read_reals(call.input(1));
  const Method method{call.choice("mode", kOlderInterpolations)};
  const std::vector<Stretch> stretches = by_scales(x, axes_between(0, x.rank()), scales);
  if (method.interpolation == Interpolation::nearest &&
      std::ranges::any_of(scales, [](double scale) { return scale < 1; })) {
    fail("shrinking in the mode nearest is not supported before opset 11, which defines it");
  }
  return resize(x, stretches, method);
}

Method method_of(Call& call) {
  return {
      call.choice("mode", kInterpolations),
      call.choice("coordinate_transformation_mode", kMappings),
      call.choice("nearest_mode", kRoundings),
      call.real("cubic_coeff_a", -0.75F),
      call.flag("exclude_outside"),
      call.flag("antialias"),
      call.real("extrapolation_value", 0),
  };
}

Tensor lower_resize(Call& call) {
  if (call.opset() < 11) return lower_upsample(call);
  const Tensor x = call.input(0);
  const Method method = method_of(call);
  // An input that is left out is sometimes written as an empty one.
  const auto list_at = [&](std::size_t index) {
    return call.optional_input(index).value_or(tensor<std::int64_t>({}, {0}));
  };
  const Reals roi = read_reals(list_at(1));
  const Reals scales = read_reals(list_at(2));
  const Integers sizes = read_integers(list_at(3));
  if (scales.empty() == sizes.empty()) fail("expected either scales or sizes");

  Axes axes = axes_between(0, x.rank());
  if (const auto given = call.attribute<Integers>("axes")) axes = to_axes(*given, x.rank());
  const Aspect aspect = call.choice("keep_aspect_ratio_policy", kAspects);
  std::vector<Stretch> stretches =
      sizes.empty() ? by_scales(x, axes, scales) : by_sizes(x, axes, sizes, aspect);
  // Releases of that time divided by the fractional length; later ones and runtimes by the whole.
  if (method.mapping == Mapping::align_corners && call.opset() < 19 &&
      std::ranges::any_of(stretches, [](const Stretch& each) { return each.scaled != each.to; })) {
    fail("align_corners with a fractional length is not supported before opset 19; give sizes");
  }
  if (method.mapping == Mapping::tf_crop_and_resize) {
    // The definition and its reference implementation disagree on the lengths.
    if (sizes.empty()) fail("tf_crop_and_resize with scales is not supported; give sizes");
    check_count("values in roi", roi.size(), 2 * axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) {
      stretches[i].start = roi[i];
      stretches[i].end = roi[axes.size() + i];
    }
  }
  return resize(x, stretches, method);
}

}  // namespace

Operators resize_operators() {
  const AttributeRule older_mode = takes::word("mode", kOlderInterpolations);
  const AttributeRules rules{older_mode.before(11),
                             takes::word("mode", kInterpolations).since(11),
                             takes::word("coordinate_transformation_mode", kMappings).since(11),
                             takes::word("nearest_mode", kRoundings).since(11),
                             takes::real("cubic_coeff_a").since(11),
                             takes::flag("exclude_outside").since(11),
                             takes::real("extrapolation_value").since(11),
                             takes::flag("antialias").since(18),
                             takes::integers("axes").since(18),
                             takes::word("keep_aspect_ratio_policy", kAspects).since(18)};
  return {
      {"Resize", 10, lower_resize, rules, {Use::data, Use::known, Use::known, Use::known}},
      {"Upsample",
       7,
       lower_upsample,
       {older_mode, takes::reals("scales").before(9).required()},
       {Use::data, Use::known}},
  };
}

}  // namespace topos::io::onnx
