// Each slope is judged against its own size. A direction moves, and a cotangent weighs, only
// elements of one leaf that are alike in size, so that no large slope hides a small one.

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>
#include <random>

#include "core/check/differences.hpp"
#include "core/control/rounding.hpp"
#include "core/ops/lists.hpp"
#include "core/ops/support.hpp"
#include "core/program/traced_call.hpp"
#include "core/transforms/linearize.hpp"
#include "topos/transforms.hpp"

namespace topos::detail {
namespace {

using Point = std::vector<Tensor>;

using Values = std::vector<double>;
/// The elements of each leaf of a point.
using HostPoint = std::vector<Values>;

HostPoint on_host(const Point& x) {
  return map_to_vector(
      x, [](const Tensor& leaf) { return cast(leaf, DType::f64).to_vector<double>(); });
}

using HostFunction = std::function<HostPoint(const Point&)>;

HostFunction compiled_for_host(const ClosedProgram& function) {
  const auto site = jit([&function](const Point& x) { return evaluate(function, x); });
  return [site](const Point& x) { return on_host(site(x)); };
}

/// The derivative as a program of the point and then a tangent or a cotangent like `seeds`.
ClosedProgram derivative_program(const ClosedProgram& function, const Point& x, const Point& seeds,
                                 Direction direction) {
  return trace_program(forms_of(chain(x, seeds)), [&](const Point& variables) {
    const Point at = part(variables, 0, x.size());
    const std::vector<Tangent> along(variables.begin() + std::ssize(x), variables.end());
    Duals found{at};
    if (direction == Direction::forward) {
      found = push_forward(function, at, along);
    } else {
      found.tangents =
          Linearization(function, Flags(x.size(), true)).at(at).derivative.backward(along);
    }
    return or_zeros(found.tangents, found.primals);
  });
}

bool iterates(const ClosedProgram& function) {
  return find_within(function.program->equations, [](const Equation& equation) {
           const auto* scan = std::get_if<Scan>(&equation.attributes);
           return scan != nullptr && scan->trip.extent == Extent::guarded;
         }) != nullptr;
}

/// Some elements of one leaf, each with a weight.
struct ElementGroup {
  std::size_t leaf;
  std::vector<std::size_t> elements;
  Values weights;
  /// The weights in the forms of the point, with zeros elsewhere.
  Point direction;
};

/// The largest magnitude of the group's elements of `leaf`, or 1 if that gives no scale.
double size_of(const Values& leaf, const ElementGroup& group) {
  double size = 0;
  for (const std::size_t i : group.elements) size = std::max(size, std::abs(leaf[i]));
  return size == 0 || !std::isfinite(size) ? 1 : size;
}

double largest_finite(const Values& values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

/// Which power of 2^`bits` a number is near. Zeros are a class apart, and so is what is not finite.
int size_class(double x, int bits) {
  if (x == 0 || !std::isfinite(x)) return x == 0 ? INT_MIN : INT_MAX;
  return static_cast<int>(std::floor((std::ilogb(x) - 1.0) / bits));
}

/// The slopes that `jvp` gave, each with how far it may be off.
using HostSlopes = std::vector<std::vector<SlopeEstimate>>;

class GradChecker {
 public:
  GradChecker(const GradCheckOptions& options, DType coarsest)
      : coarsest_(coarsest),
        epsilon_(epsilon_of(coarsest)),
        longest_step_(options.step),
        step_(options.step.value_or(coarsest == DType::f32 ? 0x1p-10 : 0x1p-20)),
        tolerance_(options.tolerance.value_or(coarsest == DType::f32 ? 1e-2 : 1e-5)) {}

  /// The arguments and outputs of `function` are all floating.
  void check(const ClosedProgram& function, const Point& x, int order, const std::string& name) {
    const Point y = as_one_operation_of_many([&] { return evaluate(function, x); });
    const Point v = random_like(x);
    const Point w = random_like(y);
    const ClosedProgram forward = derivative_program(function, x, v, Direction::forward);
    const ClosedProgram reverse = derivative_program(function, x, w, Direction::reverse);
    const Subject subject{compiled_for_host(function),
                          compiled_for_host(forward),
                          x,
                          neighbours_of(x),
                          on_host(x),
                          on_host(y),
                          name,
                          iterates(function)};
    const HostFunction pull = compiled_for_host(reverse);

    const std::vector<ElementGroup> results = grouped(y, subject.y, subject.jvp(chain(x, v)));
    const std::vector<HostPoint> cotangents = map_to_vector(
        results, [&](const ElementGroup& result) { return pull(chain(x, result.direction)); });

    for (const ElementGroup& argument : grouped(x, subject.at, pull(chain(x, w)))) {
      const HostSlopes slopes = check_jvp(subject, argument, tangents_along(subject, argument));
      for (std::size_t i = 0; i < results.size(); ++i)
        check_vjp(argument, cotangents[i][argument.leaf], results[i], slopes, name);
    }
    if (order == 1) return;
    check(forward, chain(x, v), order - 1, " of the jvp" + name);
    check(reverse, chain(x, w), order - 1, " of the vjp" + name);
  }

  Comparison result() const { return comparison_; }

 private:
  struct Subject {
    HostFunction function, jvp;
    Point x;
    std::vector<Point> neighbours;
    HostPoint at, y;
    std::string name;
    bool iterates;

    bool is_derivative() const { return !name.empty(); }
  };

  struct Sample {
    double step;
    HostPoint above, below;

    Straddle of(std::size_t leaf, std::size_t i) const {
      return {step, above[leaf][i], below[leaf][i]};
    }
  };

  /// The magnitudes are 1/2 to 1, in so few bits that a step along them is exact.
  double random_weight() {
    const std::uint64_t bits = engine_();
    return static_cast<double>(8 + bits % 8) / ((bits & 8) == 0 ? 16 : -16);
  }

  Point random_like(const Point& x) {
    return map_to_vector(
        x, [&](const Tensor& leaf) { return patternless(leaf.shape(), leaf.dtype(), engine_()); });
  }

  std::vector<Point> neighbours_of(const Point& x) {
    std::vector<Point> neighbours(4);
    for (Point& next : neighbours) {
      next = random_like(x);
      for (std::size_t i = 0; i < x.size(); ++i) next[i] = x[i] * (1 + 8 * epsilon_ * next[i]);
    }
    return neighbours;
  }

  ElementGroup weighted(const Point& like, std::size_t leaf, std::vector<std::size_t> elements) {
    ElementGroup group{leaf, std::move(elements), {}, {}};
    Values all(like[leaf].shape().elements());
    for (const std::size_t i : group.elements)
      group.weights.push_back(all[i] = group.elements.size() == 1 ? 1 : random_weight());
    for (const Tensor& other : like) group.direction.push_back(zeros(other.shape(), other.dtype()));
    group.direction[leaf] = cast(tensor(all, like[leaf].shape()), like[leaf].dtype());
    return group;
  }

  /// Within a group, values are alike enough to share a step, and slopes are alike enough that an
  /// error in the least is beyond the tolerance of the greatest. A short leaf's elements are alone.
  std::vector<ElementGroup> grouped(const Point& like, const HostPoint& values,
                                    const HostPoint& slopes) {
    constexpr std::size_t kShortLeaf = 8;
    const bool is_single = coarsest_ == DType::f32;
    std::vector<ElementGroup> groups;
    for (std::size_t leaf = 0; leaf < like.size(); ++leaf) {
      std::map<std::pair<int, int>, std::vector<std::size_t>> classes;
      for (std::size_t i = 0; i < values[leaf].size(); ++i) {
        const std::pair key = values[leaf].size() <= kShortLeaf
                                  ? std::pair{static_cast<int>(i), 0}
                                  : std::pair{size_class(values[leaf][i], is_single ? 8 : 16),
                                              size_class(slopes[leaf][i], is_single ? 4 : 8)};
        classes[key].push_back(i);
      }
      for (auto& [key, elements] : classes)
        groups.push_back(weighted(like, leaf, std::move(elements)));
    }
    return groups;
  }

  /// Powers of two that ascend from a few of the arguments' last bits to their size, or to 1.
  Values steps_for(const Values& leaf, const ElementGroup& group) const {
    constexpr int kMostSteps = 24;
    const double size = size_of(leaf, group);
    const int last = std::ilogb(longest_step_.value_or(std::max(size, 1.0)));
    const int first = std::min(std::ilogb(size) + std::ilogb(16 * epsilon_), last - 4);
    const int stride = std::max(2, (last - first) / kMostSteps + 1);
    Values steps;
    for (int exponent = last; exponent >= first; exponent -= stride)
      steps.insert(steps.begin(), std::ldexp(1.0, exponent));
    return steps;
  }

  /// There is none if the step leaves the function's domain.
  static std::optional<Sample> sample(const Subject& subject, const ElementGroup& group,
                                      double step) {
    const auto moved = [&](double distance) {
      Point x = subject.x;
      x[group.leaf] = x[group.leaf] + group.direction[group.leaf] * distance;
      return subject.function(x);
    };
    try {
      return Sample{step, moved(step), moved(-step)};
    } catch (const RequireError&) {
      return std::nullopt;
    }
  }

  /// What `jvp` gives, with the error that is no fault of a rule.
  HostSlopes tangents_along(const Subject& subject, const ElementGroup& group) {
    const auto at = [&](const Point& x, const ElementGroup& along) {
      return subject.jvp(chain(x, along.direction));
    };
    const HostPoint tangents = at(subject.x, group);
    // The terms of a slope can cancel along one direction, but hardly along two.
    const HostPoint others = at(subject.x, weighted(subject.x, group.leaf, group.elements));
    // A slope that is made of rounding errors changes with the last bits of the point.
    std::vector<HostPoint> nearby;
    for (const Point& x : subject.neighbours) {
      try {
        nearby.push_back(at(x, group));
      } catch (const RequireError&) {
        continue;
      }
    }

    HostSlopes slopes(tangents.size());
    for (std::size_t leaf = 0; leaf < tangents.size(); ++leaf) {
      const double steepest = subject.iterates ? HUGE_VAL : largest_finite(tangents[leaf]);
      const double size = size_of(subject.at[group.leaf], group);
      const double shared =
          subject.iterates || subject.is_derivative() ? largest_finite(subject.y[leaf]) : 0;
      for (std::size_t i = 0; i < tangents[leaf].size(); ++i) {
        const double slope = tangents[leaf][i];
        double noise = 0;
        for (const HostPoint& other : nearby) {
          const double change = std::abs(other[leaf][i] - slope);
          if (std::isfinite(change)) noise = std::max(noise, change);
        }
        // Cancellation leaves a speck of both the value and another slope. A derivative's values
        // cancel too, so they share the largest. A loop that stops at a tolerance needs no slope.
        const double value = std::fmax(std::abs(subject.y[leaf][i]), shared);
        double speck = tolerance_ * std::min(steepest, value / size / 8);
        // In f32 that would excuse any slope of a thousandth of its value.
        const bool is_left_out = subject.iterates && std::abs(slope) < speck / 16;
        if (coarsest_ == DType::f32 && !subject.is_derivative() && !is_left_out) speck /= 16;
        slopes[leaf].push_back(
            {slope,
             allowance(std::max(std::abs(slope), std::abs(others[leaf][i]))) + 4 * noise + speck});
      }
    }
    return slopes;
  }

  /// Compares `slopes` with differences along the group's direction. Most are settled by the
  /// usual step; the others are tried at every step.
  HostSlopes check_jvp(const Subject& subject, const ElementGroup& group, HostSlopes slopes) {
    const Values steps = steps_for(subject.at[group.leaf], group);
    const std::optional<Sample> usual = sample(subject, group, step_);
    const std::optional<Sample> longest = sample(subject, group, steps.back());
    std::optional<std::vector<Sample>> samples;
    const auto straddles = [&](std::size_t leaf, std::size_t i) {
      if (!samples) {
        samples.emplace();
        for (const double step : steps) {
          if (auto next = sample(subject, group, step)) samples->push_back(std::move(*next));
        }
      }
      return map_to_vector(*samples, [&](const Sample& each) { return each.of(leaf, i); });
    };

    for (std::size_t leaf = 0; leaf < slopes.size(); ++leaf) {
      for (std::size_t i = 0; i < slopes[leaf].size(); ++i) {
        const double value = subject.y[leaf][i];
        SlopeEstimate& found = slopes[leaf][i];
        const double allowed = found.uncertainty;
        const auto excess = [&](const SlopeEstimate& estimate) {
          return std::abs(found.slope - estimate.slope) - estimate.uncertainty;
        };
        // A value that stays infinite, as a masked logit does, takes any finite slope.
        const bool is_still = found.slope == 0 || (std::isinf(value) && std::isfinite(found.slope));
        if (usual && longest && is_still && usual->of(leaf, i).is_level_with(value) &&
            longest->of(leaf, i).is_level_with(value)) {
          found.uncertainty += level_estimate(value, longest->step, epsilon_).uncertainty;
          continue;
        }
        if (usual && std::abs(found.slope) > allowed &&
            excess({usual->of(leaf, i).slope(), 0}) <= allowed)
          continue;

        const auto possible = estimate_slopes(value, straddles(leaf, i), step_, epsilon_);
        const auto nearest = std::ranges::min_element(possible, {}, excess);
        const SlopeEstimate expected = possible.empty() ? SlopeEstimate{NAN, 0} : *nearest;
        found.uncertainty += expected.uncertainty;
        if (excess(expected) <= allowed) continue;
        note(fmt::format("element {} of floating result {} of the jvp{} is {}, but a central "
                         "difference gives {}",
                         i, leaf, subject.name, found.slope, expected.slope),
             group);
      }
    }
    return slopes;
  }

  /// The cotangent of one group of results, along one group of arguments, is the weighted sum of
  /// their tangents.
  void check_vjp(const ElementGroup& argument, const Values& cotangent, const ElementGroup& result,
                 const HostSlopes& slopes, std::string_view name) {
    double found = 0, expected = 0, size = 0, noise = 0, noise_of_zeros = 0;
    for (std::size_t k = 0; k < argument.elements.size(); ++k) {
      found += cotangent[argument.elements[k]] * argument.weights[k];
      size = std::hypot(size, cotangent[argument.elements[k]]);
    }
    for (std::size_t k = 0; k < result.elements.size(); ++k) {
      const SlopeEstimate& tangent = slopes[result.leaf][result.elements[k]];
      expected += tangent.slope * result.weights[k];
      size = std::hypot(size, tangent.slope);
      double& own = tangent.slope == 0 ? noise_of_zeros : noise;
      own = std::hypot(own, tangent.uncertainty);
    }
    if (std::abs(found - expected) <= allowance(size) + (expected == 0 ? noise_of_zeros : noise))
      return;
    note(
        fmt::format("a projection of the vjp{} is {}, but the jvp gives {}", name, found, expected),
        argument);
  }

  /// An infinite slope allows nothing.
  double allowance(double size) const {
    return (std::isfinite(size) ? tolerance_ * size : 0) + smallest_normal(coarsest_);
  }

  void note(std::string_view mismatch, const ElementGroup& along) {
    if (comparison_.mismatches++ > 0) return;
    const std::size_t others = along.elements.size() - 1;
    comparison_.first_mismatch =
        fmt::format("{}, along element {}{} of floating argument {}", mismatch, along.elements[0],
                    others == 0 ? "" : fmt::format(" and {} more", others), along.leaf);
  }

  DType coarsest_;
  double epsilon_;
  std::optional<double> longest_step_;
  double step_, tolerance_;
  std::mt19937_64 engine_;
  Comparison comparison_;
};

}  // namespace

Comparison check_grads_call(const GradCheckOptions& options, const Call& call) {
  if (options.order < 1) fail("check_grads: the order is {}; expected 1 or more", options.order);
  if (options.step && !(*options.step > 0 && std::isfinite(*options.step)))
    fail("check_grads: the step is {}; expected a finite one above 0", *options.step);
  const std::vector<Tensor>& arguments = call.arguments.tensors;
  const ClosedProgram whole = without_calls(trace_call(call, forms_of(arguments)).closed);
  const auto floating = [](const Point& leaves) {
    return map_to_vector(leaves, [](const Tensor& leaf) { return is_floating(leaf.dtype()); });
  };
  const Flags varies = floating(arguments);
  const Point x = flagged<Tensor>(arguments, varies);
  Point y;
  const ClosedProgram function = trace_program(forms_of(x), [&](const Point& variables) {
    const Point all = evaluate(whole, interleaved(unflagged(arguments, varies), variables, varies));
    return y = flagged<Tensor>(all, floating(all));
  });
  if (x.empty() || y.empty())
    fail("check_grads: no {} is floating", x.empty() ? "argument" : "result");

  bool is_single = false;
  for (const Tensor& leaf : chain(x, y)) {
    if (is_narrow_float(leaf.dtype()))
      fail("check_grads: a leaf is {}, too coarse for differences; use f32 or f64", leaf.dtype());
    is_single |= leaf.dtype() == DType::f32;
  }
  GradChecker checker(options, is_single ? DType::f32 : DType::f64);
  checker.check(function, x, options.order, "");
  return checker.result();
}

}  // namespace topos::detail
