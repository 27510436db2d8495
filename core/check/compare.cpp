#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "core/tensor/dispatch.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/names.hpp"
#include "core/tensor/state.hpp"
#include "kernels/math/cast.hpp"
#include "topos/check.hpp"

namespace topos {

using namespace detail;

namespace {

double tolerance(DType dtype, Numerics numerics) {
  if (dtype == DType::f64) return 1e-12;
  return dtype == DType::f32 && numerics == Numerics::fast ? 1e-4 : 2e-2;
}

template <class T>
auto canonical_bits(T x) {
  return math::bit_cast<math::Bits<T>>(math::canonical(x));
}

template <class T>
std::optional<std::uint64_t> ulps_between(T a, T b) {
  if constexpr (math::Floating<T> || math::Half<T>) {
    if (std::isnan(math::cast<double>(a)) || std::isnan(math::cast<double>(b))) return std::nullopt;
    const auto rank = [](T x) -> std::uint64_t {
      constexpr std::uint64_t kMagnitude = math::Format<T>::kMagnitude;
      const std::uint64_t bits = canonical_bits(x);
      return bits > kMagnitude ? kMagnitude - (bits & kMagnitude) : kMagnitude + 1 + bits;
    };
    return std::max(rank(a), rank(b)) - std::min(rank(a), rank(b));
  } else {
    return std::nullopt;
  }
}

/// The magnitudes that errors are shares of. A sum that cancels has the error of its terms, whose
/// size only the other elements show. So an element's scale is the largest expected magnitude that
/// is within reach of its own or of a median, and what lies beyond that reach excuses nothing.
class ErrorScales {
 public:
  ErrorScales(const Shape& shape, std::function<double(std::int64_t)> magnitude, double least)
      : shape_(shape),
        magnitude_(std::move(magnitude)),
        least_(least),
        all_(distinct(0, 1, shape.elements())) {}

  double in_tensor(std::int64_t i) const { return reached_from(i, median(all_)); }

  /// The rows or the columns of a product may each have a size of their own.
  double in_lines(std::int64_t i) {
    double greatest = median(all_);
    std::int64_t stride = 1;
    for (int axis = shape_.rank() - 1; axis >= 0; stride *= shape_[axis--]) {
      const std::int64_t first = i - i / stride % shape_[axis] * stride;
      const auto [line, is_new] = medians_.try_emplace({axis, first});
      if (is_new) line->second = median(distinct(first, stride, shape_[axis]));
      greatest = std::max(greatest, line->second);
    }
    return reached_from(i, greatest);
  }

 private:
  /// Finite and not 0, ascending. A mask's value counts once, however much it fills.
  std::vector<double> distinct(std::int64_t first, std::int64_t stride, std::int64_t count) const {
    std::vector<double> found;
    for (std::int64_t k = 0; k < count; ++k) {
      const double next = magnitude_(first + k * stride);
      if (next != 0 && std::isfinite(next) && (found.empty() || next != found.back()))
        found.push_back(next);
    }
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

  /// A few large magnitudes may all be those of masks, and then say nothing of the other elements.
  static double median(const std::vector<double>& sorted) {
    constexpr std::size_t kFewestTrusted = 8;
    constexpr double kLeastMask = 9e3;  // A mask of -1e4, once it is rounded or added to.
    const double middle = sorted.empty() ? 0 : sorted[(sorted.size() - 1) / 2];
    return sorted.size() < kFewestTrusted && middle >= kLeastMask ? 1 : middle;
  }

  double reached_from(std::int64_t i, double usual) const {
    constexpr double kReach = 16;
    if (all_.empty()) return 0;
    const double reach = kReach * std::fmax(magnitude_(i), usual);
    if (reach >= all_.back()) return std::max(all_.back(), least_);
    if (reach < all_.front()) return 1;
    return std::max(*std::prev(std::ranges::upper_bound(all_, reach)), least_);
  }

  Shape shape_;
  std::function<double(std::int64_t)> magnitude_;
  /// Subnormal numbers have the errors of the least normal one.
  double least_;
  std::vector<double> all_;
  /// By axis and first element.
  std::map<std::pair<int, std::int64_t>, double> medians_;
};

template <class T>
double least_normal() {
  if constexpr (math::Floating<T> || math::Half<T>) {
    return math::cast<double>(math::bit_cast<T>(math::Format<T>::kSmallestNormal));
  } else {
    return 0;
  }
}

/// Keeps the error that is the greatest share of its bound.
void note_error(double error, double bound, Comparison& comparison) {
  const auto share = [](double part, double whole) { return part == 0 ? 0 : part / whole; };
  if (share(error, bound) < share(comparison.error, comparison.bound)) return;
  comparison.error = error;
  comparison.bound = bound;
}

/// Adds one pair of tensors to a comparison.
template <class T>
void compare_elements(std::span<const T> found, std::span<const T> expected, const Form& form,
                      std::size_t result, Numerics numerics, Comparison& comparison) {
  const bool is_loose = numerics != Numerics::exact && is_floating(form.dtype);
  const double share = tolerance(form.dtype, numerics);
  const auto magnitude = [&](std::int64_t i) { return std::abs(math::cast<double>(expected[i])); };
  std::optional<ErrorScales> scales;
  if (is_loose && !expected.empty()) {
    scales.emplace(form.shape, magnitude, least_normal<T>());
    note_error(0, share * scales->in_tensor(0), comparison);
  }
  for (std::int64_t i = 0; i < std::ssize(found); ++i) {
    if (canonical_bits(found[i]) == canonical_bits(expected[i])) continue;
    if (scales) {
      const double distance =
          std::abs(math::cast<double>(found[i]) - math::cast<double>(expected[i]));
      double bound = share * scales->in_tensor(i);
      if (distance > bound) bound = share * scales->in_lines(i);
      note_error(std::isnan(distance) ? HUGE_VAL : distance, bound, comparison);
      if (distance <= bound) continue;
    }
    ++comparison.mismatches;
    if (!comparison.ok()) continue;
    const Mismatch& first = comparison.first_element.emplace(Mismatch{
        result, coordinates_of(form.shape, i), element_text(form.dtype, found.data(), i),
        element_text(form.dtype, expected.data(), i), ulps_between(found[i], expected[i])});
    comparison.first_mismatch = fmt::format(
        "result {} at {} is {}; expected {}{}", result, position_text(form.shape, i), first.found,
        first.expected, first.ulps ? fmt::format(" ({} ulp apart)", *first.ulps) : "");
  }
}

}  // namespace

Comparison compare(const std::vector<Tensor>& found, const std::vector<Tensor>& expected,
                   Numerics numerics) {
  if (found.size() != expected.size()) {
    return {0, fmt::format("there are {} results; expected {}", found.size(), expected.size())};
  }
  const IeeeMode mode;
  Comparison comparison;
  for (std::size_t result = 0; result < found.size(); ++result) {
    const Form& form = form_of(expected[result]);
    if (found[result].dtype() != form.dtype || found[result].shape() != form.shape) {
      comparison.mismatches += form.shape.elements();
      if (comparison.ok()) {
        comparison.first_mismatch =
            fmt::format("result {} is {}; expected {}", result, form_of(found[result]), form);
      }
      continue;
    }
    const HostBufferRef ours = host_buffer(found[result]);
    const HostBufferRef theirs = host_buffer(expected[result]);
    const auto count = static_cast<std::size_t>(form.shape.elements());
    dispatch(form.dtype, [&]<class T>(T) {
      compare_elements<T>({ours->data<T>(), count}, {theirs->data<T>(), count}, form, result,
                          numerics, comparison);
    });
  }
  return comparison;
}

}  // namespace topos
