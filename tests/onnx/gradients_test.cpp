// Gradients through imported operators, where a formula changes its branch or could overflow.

#include <array>
#include <cmath>

#include <gmock/gmock.h>

#include "tests/onnx/writer.hpp"
#include "tests/support/data.hpp"
#include "topos/io.hpp"

namespace topos::test::onnx {
namespace {

using OnnxGradients = OnnxTest;

TEST_F(OnnxGradients, AreRightAtZeroAndFarFromIt) {
  struct Slope {
    const char* op;
    double (*at)(double x);
    std::vector<float> points{-200, -1, 0, 0.5, 200, 1e30F};
  };
  const auto elu = [](double x) { return x < 0 ? std::exp(x) : 1; };
  const std::array<Slope, 6> slopes{{
      {"Softplus", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"Elu", elu},
      {"Celu", elu},
      {"Selu", [](double x) { return 1.05070102 * (x > 0 ? 1 : 1.67326319 * std::exp(x)); }},
      {"Asinh", [](double x) { return 1 / std::hypot(x, 1); }},
      {"Sinh", [](double x) { return std::cosh(x); }, {-30, -1, 0, 0.5}},
  }};
  for (const auto& [op, at, points] : slopes) {
    const io::Model model = load(input("x", {"n"}) + node(op, {"x"}, {"y"}) + output("y"));
    const auto total = [&](const Tensor& x) { return sum(model({{"x", x}}).at("y")); };
    const std::vector<double> found = doubles(grad(total)(tensor(points, {std::ssize(points)})));
    for (std::size_t i = 0; i < points.size(); ++i)
      EXPECT_NEAR(found[i], at(points[i]), 1e-5 * at(points[i]) + 1e-37) << op << ' ' << points[i];
  }
}

}  // namespace
}  // namespace topos::test::onnx
