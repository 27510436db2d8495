#include "bench/common/lorenz.hpp"

#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "bench/common/random.hpp"

namespace topos::bench {
namespace {

/// The system is chaotic, so over a longer time no two libraries' roundings would agree.
constexpr double kLorenzStep = 0.001;

using Point = LorenzPoint;

Point velocity(const Point& p) {
  return {10 * (p.y - p.x), p.x * (28 - p.z) - p.y, p.x * p.y - 8.0 / 3 * p.z};
}

Point runge_kutta(const Point& p) {
  const auto moved = [&](const Point& slope, double time) {
    return tree_map([&](const Tensor& at, const Tensor& k) { return at + time * k; }, p, slope);
  };
  const Point k1 = velocity(p);
  const Point k2 = velocity(moved(k1, kLorenzStep / 2));
  const Point k3 = velocity(moved(k2, kLorenzStep / 2));
  const Point k4 = velocity(moved(k3, kLorenzStep));
  const auto weighted = [](const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& d) {
    return a + 2 * (b + c) + d;
  };
  return moved(tree_map(weighted, k1, k2, k3, k4), kLorenzStep / 6);
}

Case lorenz_case(std::int64_t paths, std::int64_t steps, bool gradient, bool first) {
  const auto function = [=](const io::NamedTensors& in) {
    const Point start{in.at("x"), in.at("y"), in.at("z")};
    const auto loss = [&](const Point& from) {
      const Point end = integrated(from, steps);
      return sum(end.x + end.y + end.z);
    };
    const Point result = gradient ? grad(loss)(start) : integrated(start, steps);
    return stack({result.x, result.y, result.z});
  };
  const auto make = [=] {
    std::mt19937 random;
    Workload workload{.function = jit(function),
                      .work = {Unit::records, paths * steps},
                      .constants = {{"steps", scalar(steps)}, {"step", scalar(kLorenzStep)}}};
    if (first) workload.function = [=](const io::NamedTensors& in) { return jit(function)(in); };
    for (const char* name : {"x", "y", "z"}) {
      workload.arguments[name] = 5 + tensor<float>(random_values(paths, random), {paths});
    }
    return Case::Made{std::move(workload)};
  };
  const std::string family =
      fmt::format("lorenz{}{}", gradient ? "_gradient" : "", first ? "_first" : "");
  return {
      .name = fmt::format("{}:{}x{}", family, paths, steps), .make = make, .python_family = family};
}

}  // namespace

Point integrated(const Point& start, std::int64_t steps) {
  const auto step = [](const Point& p, const Tensor&) {
    return std::pair{runge_kutta(p), std::tuple{}};
  };
  return scan(step, start, iota(steps)).first;
}

std::vector<Case> lorenz(bool smoke) {
  const std::int64_t paths = smoke ? 32 : 4096;
  const std::int64_t steps = smoke ? 10 : 1000;
  return {lorenz_case(paths, steps, false, false), lorenz_case(paths, steps, true, false),
          lorenz_case(paths, steps, false, true), lorenz_case(paths, steps, true, true)};
}

}  // namespace topos::bench
