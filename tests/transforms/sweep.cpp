#include "tests/transforms/sweep.hpp"

#include <algorithm>

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "tests/support/data.hpp"

namespace topos::test::sweep {
namespace {

struct Format {
  int digits, overflow_exponent;
  Real tolerance;

  static Format of(DType dtype) {
    if (dtype == DType::f16) return {11, 16, 4e-3};
    return dtype == DType::f32 ? Format{24, 128, 2e-5} : Format{53, 1024, 1e-12};
  }

  double largest() const {
    return std::ldexp(2 - std::ldexp(1.0, 1 - digits), overflow_exponent - 1);
  }
  double smallest_normal() const { return std::ldexp(1.0, 2 - overflow_exponent); }
  double smallest() const { return std::ldexp(smallest_normal(), 1 - digits); }
};

/// Every pair of special values, then seeded points that mix those with values of any magnitude.
std::vector<double> points_of(const Case& one, const Format& format) {
  const double root = std::ldexp(1.5, format.overflow_exponent / 2);
  const double last_power = std::log(format.largest());
  std::vector<double> specials{0,
                               format.smallest(),
                               format.smallest_normal(),
                               1 / root / 8,
                               0.5,
                               1,
                               2,
                               25,
                               last_power + 0.5,
                               root,
                               format.largest() / 1.25,
                               format.largest()};
  if (one.has_limits) specials.push_back(std::numeric_limits<double>::infinity());
  for (const double size : std::vector(specials)) specials.push_back(-size);

  std::vector<double> points;
  for (const double first : specials) {
    for (const double others : specials) {
      points.push_back(first);
      points.insert(points.end(), one.arguments - 1, others);
      if (one.arguments == 1) break;
    }
  }
  constexpr int kDrawn = 300;
  Random random(14);
  const auto exponent = [&] {
    return random.integer(5 - format.overflow_exponent, format.overflow_exponent - 1);
  };
  for (int point = 0; point < kDrawn; ++point) {
    const std::int64_t shared = exponent();
    for (int i = 0; i < one.arguments; ++i) {
      const double fraction = static_cast<double>(random.integer(-1000, 1000)) / 1024;
      const double special = specials[random.integer(0, std::ssize(specials) - 1)];
      const double drawn = std::ldexp(fraction, point % 3 == 0 ? shared : exponent());
      points.push_back(point % 3 == 1 && random.integer(0, 1) == 0 ? special : drawn);
    }
  }
  return points;
}

/// The values, the slopes in reverse mode, and those in forward mode.
std::vector<Tensor> results_of(const Case& one, const Tensor& x) {
  const auto function = [&](const Tensor& at) {
    const Tensor y = one.function(at);
    const std::int64_t points = at.shape()[0];
    return slice(reshape(y, {points, y.shape().elements() / points}), 1, 0, 1);
  };
  const auto [values, pullback] = vjp(function, x);
  std::vector<Tensor> forward;
  for (int i = 0; i < one.arguments; ++i) {
    const Tensor direction = broadcast_to(cast(iota(one.arguments) == i, x.dtype()), x.shape());
    forward.push_back(jvp(function, x, direction).second);
  }
  return {values, pullback(ones(values.shape(), x.dtype())), concatenate(forward, 1)};
}

Real slope_scale(Scale scale, const Point& x) {
  if (scale == Scale::relative) return 0;
  if (scale == Scale::unit) return 1;
  const auto [low, high] = std::ranges::minmax(x, {}, &Dual::value);
  if (scale == Scale::bilinear) return std::max(high.value, -low.value);
  return 1 / (low < high ? std::min(high.value - low.value, std::max(high.value, -low.value))
                         : std::abs(high.value));
}

}  // namespace

Dual total(const Point& x, const std::function<Dual(Dual)>& term) {
  Dual sum = 0;
  for (const Dual element : x) sum = sum + term(element);
  return sum;
}

Dual largest(const Point& x) { return std::ranges::max(x, {}, &Dual::value).value; }

Dual log_share(const Point& x, std::size_t i) {
  const Dual shift = largest(x);
  return x[i] - shift - log(total(x, [&](Dual element) { return exp(element - shift); }));
}

Dual mean_square(const Point& x, Dual centre) {
  return total(x, [&](Dual element) { return (element - centre) * (element - centre); }) / x.size();
}

Dual mean_of(const Point& x) {
  return x[0].value + total(x, [&](Dual element) { return element - x[0].value; }) / x.size();
}

void expect_oracles_values(const Case& one, DType dtype) {
  // It stands for infinity: beside it every f64 is negligible.
  constexpr Real kBeyond = 1e1200L;
  const Format format = Format::of(dtype);
  const std::vector<double> drawn = points_of(one, format);
  const std::int64_t count = std::ssize(drawn) / one.arguments;
  const Tensor x = cast(tensor(drawn, {count, one.arguments}).to("reference"), dtype);
  const auto site = jit([&](const Tensor& at) { return results_of(one, at); });
  const std::vector<Tensor> results = site(x.to("cpu"));
  EXPECT_EQ(digest(results), digest(site(x))) << one.name;

  const std::vector<double> given = doubles(x);
  const std::vector found{doubles(results[0]), doubles(results[1]), doubles(results[2])};
  int compared = 0;
  std::vector<std::string> misses;
  for (std::int64_t row = 0; row < count; ++row) {
    const auto arguments = std::span(given).subspan(row * one.arguments, one.arguments);
    if (std::ranges::count_if(arguments, [](double a) { return std::isinf(a); }) > 1) continue;
    Point point;
    for (const Real argument : arguments)
      point.emplace_back(std::clamp(argument, -kBeyond, kBeyond));

    const auto fits = [&](Real number) {
      return std::abs(number) * (1 + format.tolerance) <= format.largest();
    };
    const auto compare = [&](const std::string& what, Real ours, Real expected, Real scale) {
      if (!fits(expected)) return;
      ++compared;
      const Real allowed =
          format.tolerance * (std::abs(expected) + scale) + format.smallest_normal();
      if (std::isfinite(ours) && std::abs(ours - expected) <= allowed) return;
      misses.push_back(fmt::format("the {} at ({:.4g}) is {:.7g}; expected {:.7g}", what,
                                   fmt::join(arguments, ", "), ours, expected));
    };
    const Real value = one.oracle(point).value;
    if (!fits(value)) continue;
    compare("value", found[0][row], value, one.scale == Scale::relative ? 0 : 1);
    const Real scale = slope_scale(one.scale, point);
    for (int i = 0; i < one.arguments; ++i) {
      Point moving = point;
      moving[i].slope = 1;
      const Real slope = one.oracle(moving).slope;
      compare(fmt::format("reverse slope {}", i), found[1][row * one.arguments + i], slope, scale);
      compare(fmt::format("forward slope {}", i), found[2][row * one.arguments + i], slope, scale);
    }
  }
  EXPECT_GT(compared, count / 2) << one.name;
  constexpr std::size_t kShown = 6;
  EXPECT_TRUE(misses.empty()) << fmt::format(
      "{} in {} has {} misses:\n{}", one.name, to_string(dtype), misses.size(),
      fmt::join(std::span(misses).first(std::min(misses.size(), kShown)), "\n"));
}

}  // namespace topos::test::sweep
