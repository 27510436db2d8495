// Nests each construct in each, applies jit, jvp, grad and vmap in some order, and compares with
// plain C++ on doubles: values bit for bit, and derivatives with central differences.
//
// Each pair of constructs gets one of the 24 orders. TOPOS_NESTING_ORDERS=24 gives it all, and
// TOPOS_NESTING_STRIDE=N takes every Nth pair.

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "tests/control/support.hpp"
#include "tests/support/devices.hpp"

namespace topos::test {
namespace {

/// The least distance by which plain code has made a choice. A difference must not span one.
thread_local double narrowest_choice = 0;

bool exceeds(double value, double threshold) {
  narrowest_choice = std::min(narrowest_choice, std::abs(value - threshold));
  return value > threshold;
}

/// A function of the scalars x and w, written twice.
struct Twins {
  std::function<Tensor(const Tensor&, const Tensor&)> traced;
  std::function<double(double, double)> plain;
};

using In = const Tensor&;

Twins rational(double a, double b) {
  const auto f = [=](const auto& x, const auto& w) {
    return (a * x + w) / (2 + x * x) + b * w * x;
  };
  return {f, f};
}

Twins in_scan(const Twins& g) {
  return {[=](In x, In w) {
            const auto step = [&](In c, In row) {
              return std::pair{g.traced(c + row, w), c * row};
            };
            const auto [last, ys] = scan(step, x, f64s({0.5, -0.25}) * w);
            return last + sum(ys);
          },
          [=](double x, double w) {
            const double middle = g.plain(x + 0.5 * w, w);
            return g.plain(middle + -0.25 * w, w) + (x * (0.5 * w) + middle * (-0.25 * w));
          }};
}

Twins in_counted_reversed_scan(const Twins& g) {
  return {[=](In x, In w) {
            const Tensor count = cast(x > -0.4, DType::i32) + cast(x > 0.2, DType::i32);
            return last_carry([&](In c, In row) { return g.traced(c, w + row); }, x,
                              f64s({0.25, 0.5, NAN}), {.reverse = true, .count = count});
          },
          [=](double x, double w) {
            for (int row = int{exceeds(x, -0.4)} + int{exceeds(x, 0.2)}; row > 0; --row)
              x = g.plain(x, w + 0.25 * row);
            return x;
          }};
}

Twins in_iterate(const Twins& g) {
  using State = std::pair<Tensor, Tensor>;
  return {[=](In x, In w) {
            const auto step = [&](const State& s) {
              return State{s.first + 0.5, g.traced(s.second, w * s.first)};
            };
            return iterate(
                       4, [](const State& s) { return s.first > 0.6; }, step, State{x * x, x})
                .second;
          },
          [=](double x, double w) {
            double t = x * x;
            while (!exceeds(t, 0.6)) {
              x = g.plain(x, w * t);
              t += 0.5;
            }
            return x;
          }};
}

Twins in_cond(const Twins& g) {
  return {[=](In x, In w) {
            return either(x > 0.1, [&] { return g.traced(sqrt(x), w); }, [&] { return x * w; });
          },
          [=](double x, double w) { return exceeds(x, 0.1) ? g.plain(std::sqrt(x), w) : x * w; }};
}

/// The index depends on w alone, which the elements of a batch share.
Twins in_switch(const Twins& g) {
  return {[=](In x, In w) {
            return switch_on(cast(w > -0.8, DType::i32) + cast(w > 0, DType::i32),
                             {[] { return scalar(0.5); }, [&] { return g.traced(x, w); },
                              [&] { return g.traced(w, x); }});
          },
          [=](double x, double w) {
            if (!exceeds(w, -0.8)) return 0.5;
            return exceeds(w, 0) ? g.plain(w, x) : g.plain(x, w);
          }};
}

Twins in_remat(const Twins& g) { return {remat(g.traced), g.plain}; }

Twins in_custom_jvp(const Twins& g) {
  const auto rule = [=](In x, In w, In, In dx, In dw) {
    const auto [by_x, by_w] = grad<0, 1>(g.traced)(x, w);
    return by_x * dx + by_w * dw;
  };
  return {custom_jvp([=](In x, In w) { return detach(g.traced(x, w)); }, rule), g.plain};
}

Twins in_custom_vjp(const Twins& g) {
  const auto forward = [=](In x, In w) { return std::pair{g.traced(x, w), std::pair{x, w}}; };
  const auto backward = [=](const std::pair<Tensor, Tensor>& at, In dy) {
    return vjp(g.traced, at.first, at.second).second(dy);
  };
  return {custom_vjp(forward, backward), g.plain};
}

Twins in_custom_transpose(const Twins& g) {
  const auto scale = [=](In x, In w, In v) { return g.traced(x, w) * v; };
  return {[=](In x, In w) { return custom_transpose(scale, scale)(x, w, x + w); },
          [=](double x, double w) { return g.plain(x, w) * (x + w); }};
}

/// The inner function reads the unknown, as w / 2, through its residual.
Twins in_root(const Twins& g) {
  return {[=](In x, In w) {
            const Tensor target = g.traced(x, w / 2);
            const auto residual = [&](In t) { return 50 * (t - w / 2) + g.traced(x, t) - target; };
            return target + root(residual, [&] { return detach(w / 2); });
          },
          [=](double x, double w) { return g.plain(x, w / 2) + w / 2; }};
}

Twins in_named_map(const Twins& g) {
  return {[=](In x, In w) {
            const LaneAxis axis;
            const Unary element = [&](In t) {
              const Tensor y = g.traced(t, w);
              return y * take(lanes(axis, y), 1 - lane_index(axis)) + y;
            };
            return sum(vmap(axis, element)(stack({x, -x})));
          },
          [=](double x, double w) {
            const double first = g.plain(x, w);
            const double second = g.plain(-x, w);
            return (first * second + first) + (second * first + second);
          }};
}

/// A scan adds the values of the inner function.
Twins in_total(const Twins& g) {
  return {[=](In x, In w) {
            const Total total;
            const auto step = [&](In c, In) { return total.add(g.traced(c, w)), c / 2; };
            return total.collect(w, [&] { last_carry(step, x, iota(2)); });
          },
          [=](double x, double w) { return w + (g.plain(x, w) + g.plain(x / 2, w)); }};
}

struct Construct {
  const char* name;
  Twins (*around)(const Twins&);
};

const std::vector<Construct> kConstructs{{"scan", in_scan},
                                         {"counted_scan", in_counted_reversed_scan},
                                         {"iterate", in_iterate},
                                         {"cond", in_cond},
                                         {"switch_on", in_switch},
                                         {"remat", in_remat},
                                         {"custom_jvp", in_custom_jvp},
                                         {"custom_vjp", in_custom_vjp},
                                         {"custom_transpose", in_custom_transpose},
                                         {"root", in_root},
                                         {"named_map", in_named_map},
                                         {"total", in_total}};

/// Twins after some transforms. x is a scalar, or after vmap a vector. The first result, of the
/// shape of x, is what the transforms have made of the function. The second is its own value.
struct Transformed {
  using Results = std::pair<Tensor, Tensor>;
  using Values = std::vector<double>;

  std::function<Results(In, In)> traced;
  std::function<Values(Values, double)> plain;

  /// The central difference along (dx, dw).
  Values slope(const Values& x, double w, const Values& dx, double dw) const {
    constexpr double kStep = 5e-5;
    const auto at = [&](double distance) {
      Values moved = x;
      for (std::size_t i = 0; i < x.size(); ++i) moved[i] += distance * dx[i];
      return plain(moved, w + distance * dw);
    };
    Values slopes = at(kStep);
    const Values below = at(-kStep);
    for (std::size_t i = 0; i < x.size(); ++i) slopes[i] = (slopes[i] - below[i]) / (2 * kStep);
    return slopes;
  }
};

using Values = Transformed::Values;

Transformed under_jvp(const Transformed& f) {
  return {[=](In x, In w) {
            const auto [y, dy] = jvp(f.traced, std::tuple{x, w},
                                     std::tuple{ones(x.shape(), x.dtype()), scalar(0.5)});
            return std::pair{dy.first, y.second};
          },
          [=](const Values& x, double w) { return f.slope(x, w, Values(x.size(), 1), 0.5); }};
}

/// The gradient of the sum in x, plus half that in w.
Transformed under_grad(const Transformed& f) {
  const auto loss = [=](In x, In w) {
    const auto [y, value] = f.traced(x, w);
    return std::pair{sum(y), value};
  };
  return {[=](In x, In w) {
            const auto [y, gradient] = value_and_grad<0, 1>(loss)(x, w);
            return std::pair{std::get<0>(gradient) + std::get<1>(gradient) / 2, y.second};
          },
          [=](const Values& x, double w) {
            Values gradient(x.size());
            for (std::size_t i = 0; i < x.size(); ++i) {
              Values unit(x.size());
              unit[i] = 1;
              for (const double term : f.slope(x, w, unit, 0.5)) gradient[i] += term;
            }
            return gradient;
          }};
}

Transformed under_vmap(const Transformed& f) {
  return {vmap(f.traced, {0, unmapped}), [=](Values x, double w) {
            for (double& element : x) element = f.plain({element}, w)[0];
            return x;
          }};
}

/// The `number`th order, from the innermost transform to the outermost.
std::vector<std::string> transform_order(std::size_t number) {
  std::vector<std::string> order{"grad", "jit", "jvp", "vmap"};
  for (std::size_t i = 0; i < number % 24; ++i) std::ranges::next_permutation(order);
  return order;
}

void expect_plain_results(DeviceId device, std::size_t pair, std::size_t order) {
  const Construct& outer = kConstructs[pair / kConstructs.size()];
  const Construct& inner = kConstructs[pair % kConstructs.size()];
  std::string description = std::string(inner.name) + " in " + outer.name + " under";
  Random random(pair * 24 + order);
  const auto draw = [&] { return static_cast<double>(random.integer(-900, 900)) / 1000; };
  const double a = draw();
  const Twins nest = outer.around(inner.around(rational(a, draw() / 2)));

  Transformed f{[=](In x, In w) {
                  const Tensor y = nest.traced(x, w);
                  return std::pair{y, y};
                },
                [=](const Values& x, double w) { return Values{nest.plain(x[0], w)}; }};
  // A custom_vjp has no forward mode, so it gets reverse mode twice. In a residual it gets it
  // once, since the second derivative of a root applies the Jacobian itself.
  const bool has_jvp = outer.around != in_custom_vjp && inner.around != in_custom_vjp;
  for (const std::string& transform : transform_order(order)) {
    if (transform == "jvp" && outer.around == in_root && inner.around == in_custom_vjp) continue;
    description += ' ' + transform;
    if (transform == "jit") {
      f.traced = jit(f.traced);
    } else if (transform == "vmap") {
      f = under_vmap(f);
    } else {
      f = transform == "jvp" && has_jvp ? under_jvp(f) : under_grad(f);
    }
  }
  SCOPED_TRACE(description);

  Values x;
  Values expected;
  double w = 0;
  for (narrowest_choice = 0; narrowest_choice < 2e-3;) {
    narrowest_choice = 1;
    x = {draw(), draw(), draw(), draw()};
    w = draw();
    expected = f.plain(x, w);
  }
  Transformed::Results results;
  ASSERT_NO_THROW(results = f.traced(f64s(x).to(device), scalar(w)));
  const Values found = results.first.to_vector<double>();
  for (std::size_t element = 0; element < x.size(); ++element) {
    EXPECT_NEAR(found[element], expected[element], 1e-5 * (1 + std::abs(expected[element])))
        << "element " << element;
    x[element] = nest.plain(x[element], w);
  }
  EXPECT_EQ(results.second.to_bytes(), f64s(x).to_bytes());
}

std::size_t from_environment(const char* name, std::size_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoul(text) : otherwise;
}

using Nesting = DeviceTest;

TEST_P(Nesting, TwoDeepAgreesWithPlainCode) {
#ifdef __SANITIZE_ADDRESS__
  constexpr std::size_t kHostStride = 11;
#else
  constexpr std::size_t kHostStride = 1;
#endif
  const std::size_t pairs = kConstructs.size() * kConstructs.size();
  const bool is_host =
      device().kind() == DeviceKind::reference || device().kind() == DeviceKind::cpu;
  // Each kernel of any other device costs a compiler run, so those take one pair.
  const std::size_t stride =
      from_environment("TOPOS_NESTING_STRIDE", is_host ? kHostStride : pairs);
  const std::size_t orders = from_environment("TOPOS_NESTING_ORDERS", 1);
  const std::size_t shift = static_cast<std::size_t>(device().kind()) * 7;
  for (std::size_t pair = is_host ? 0 : 3; pair < pairs; pair += stride) {
    for (std::size_t i = 0; i < orders; ++i)
      expect_plain_results(device(), pair, (pair + 5 * (pair / 24) + shift + i) % 24);
  }
}

TOPOS_ON_SETUPS(Nesting, (std::vector<DeviceSetup>{{"reference", "reference"},
                                                   {"cpu", "cpu"},
                                                   {"emu32", "emu32"},
                                                   {"emu64", "emu64"},
                                                   {"gpu", "gpu"}}));

}  // namespace
}  // namespace topos::test
