#include <algorithm>
#include <cmath>

#include "core/ops/support.hpp"
#include "core/runtime/site.hpp"
#include "topos/random.hpp"
#include "topos/transforms.hpp"

namespace topos::detail {
namespace {

using Point = std::vector<Tensor>;

std::vector<double> in_f64(const Tensor& x) { return cast(x, DType::f64).to_vector<double>(); }

double inner_product(const Point& a, const Point& b) {
  double total = 0;
  for (std::size_t i = 0; i < a.size(); ++i)
    total += sum(cast(a[i], DType::f64) * cast(b[i], DType::f64)).item<double>();
  return total;
}

Point joined(Point first, const Point& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Point run_at(const ClosedProgram& function, const Point& x) {
  return as_one_operation_of_many([&] { return evaluate(function, x); });
}

/// The derivative as a program of the point and then a tangent or a cotangent like `seeds`.
ClosedProgram derivative_program(const ClosedProgram& function, const Point& x, const Point& seeds,
                                 Direction direction) {
  return trace_program(forms_of(joined(x, seeds)), [&](const Point& variables) {
    const Point at(variables.begin(), variables.begin() + std::ssize(x));
    const std::vector<Tangent> along(variables.begin() + std::ssize(x), variables.end());
    Duals found{at};
    if (direction == Direction::forward) {
      found = push_forward(function, at, along);
    } else {
      found.tangents =
          Linearization(function, Flags(x.size(), true)).at(at).derivative.backward(along);
    }
    Point results;
    for (std::size_t i = 0; i < found.primals.size(); ++i)
      results.push_back(found.tangents[i].or_zeros(form_of(found.primals[i])));
    return results;
  });
}

class GradChecker {
 public:
  GradChecker(double step, double tolerance) : step_(step), tolerance_(tolerance) {}

  /// The arguments and outputs of `function` are all floating.
  void check(const ClosedProgram& function, const Point& x, int order, const std::string& name) {
    const Point v = random_like(x);
    const ClosedProgram forward = derivative_program(function, x, v, Direction::forward);
    const Point tangents = run_at(forward, joined(x, v));
    const Point above = run_at(function, moved(x, v, step_));
    const Point below = run_at(function, moved(x, v, -step_));
    for (std::size_t i = 0; i < tangents.size(); ++i) {
      expect_near(in_f64(tangents[i]), in_f64((above[i] - below[i]) / (2 * step_)),
                  fmt::format("floating result {} of the jvp{}", i, name), "a central difference");
    }

    const Point w = random_like(tangents);
    const ClosedProgram reverse = derivative_program(function, x, w, Direction::reverse);
    expect_near({inner_product(run_at(reverse, joined(x, w)), v)}, {inner_product(w, tangents)},
                fmt::format("a projection of the vjp{}", name), "the jvp");
    if (order == 1) return;
    check(forward, joined(x, v), order - 1, " of the jvp" + name);
    check(reverse, joined(x, w), order - 1, " of the vjp" + name);
  }

  Comparison result() const { return comparison_; }

 private:
  Point random_like(const Point& x) {
    Point noise;
    for (const Tensor& leaf : x)
      noise.push_back(random::uniform(random::key(++seed_), leaf.shape(), leaf.dtype()) * 2 - 1);
    return noise;
  }

  static Point moved(Point x, const Point& direction, double distance) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = x[i] + direction[i] * distance;
    return x;
  }

  void expect_near(const std::vector<double>& found, const std::vector<double>& expected,
                   std::string_view what, std::string_view oracle) {
    double scale = 1;
    for (const double value : expected) {
      if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
    }
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (std::abs(found[i] - expected[i]) <= tolerance_ * scale) continue;
      if (comparison_.mismatches++ > 0) continue;
      comparison_.first_mismatch = fmt::format("element {} of {} is {}, but {} gives {}", i, what,
                                               found[i], oracle, expected[i]);
    }
  }

  double step_, tolerance_;
  std::uint64_t seed_ = 0;
  Comparison comparison_;
};

}  // namespace

Comparison check_grads_call(const GradCheckOptions& options, const Call& call) {
  if (options.order < 1) fail("check_grads: the order is {}; expected 1 or more", options.order);
  const std::vector<Tensor>& arguments = call.arguments.tensors;
  const ClosedProgram whole = without_calls(trace_call(call, forms_of(arguments)).closed);
  const auto floating = [](Point leaves) {
    std::erase_if(leaves, [](const Tensor& leaf) { return !is_floating(leaf.dtype()); });
    return leaves;
  };
  const Point x = floating(arguments);
  Point y;
  const ClosedProgram function = trace_program(forms_of(x), [&](const Point& variables) {
    Point all = arguments;
    auto next = variables.begin();
    for (Tensor& leaf : all) {
      if (is_floating(leaf.dtype())) leaf = *next++;
    }
    return y = floating(evaluate(whole, all));
  });
  if (x.empty() || y.empty())
    fail("check_grads: no {} is floating", x.empty() ? "argument" : "result");

  bool is_single = false;
  for (const Tensor& leaf : joined(x, y)) {
    if (compute_dtype(leaf.dtype()) != leaf.dtype())
      fail("check_grads: a leaf is {}, too coarse for differences; use f32 or f64", leaf.dtype());
    is_single |= leaf.dtype() == DType::f32;
  }
  GradChecker checker(options.step.value_or(is_single ? 1e-3 : 1e-6),
                      options.tolerance.value_or(is_single ? 1e-2 : 1e-5));
  checker.check(function, x, options.order, "");
  return checker.result();
}

}  // namespace topos::detail
