// Custom rules and roots. Most rules here are wrong on purpose, so that a result shows whether the
// rule or the function was differentiated.

#include "tests/control/support.hpp"

namespace topos::test {
namespace {

using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;

/// Every way to get a first derivative at each of several points.
void expect_slopes(const Unary& f, const std::vector<double>& points,
                   const std::vector<double>& slopes) {
  const Unary looped = [&](const Tensor& x) {
    return last_carry([&](const Tensor& t, const Tensor&) { return f(t); }, x, iota(1));
  };
  for (const Unary& g : {f, looped, Unary(remat(f)), jitted(f)}) {
    EXPECT_THAT(doubles(mapped(gradient_of(g))(f64s(points))), is_near(slopes));
    EXPECT_THAT(doubles(gradient_of(summed(mapped(g)))(f64s(points))), is_near(slopes));
  }
}

TEST(CustomJvp, ServesBothModesAndSurvivesVmap) {
  const Unary rounded =
      custom_jvp([](const Tensor& x) { return round(x); },
                 [](const Tensor& x, const Tensor&, const Tensor& dx) { return x * dx; });
  EXPECT_EQ(rounded(scalar(1.25)).item<double>(), 1);
  expect_slopes(rounded, {1.25, 3}, {1.25, 3});
  EXPECT_THAT(doubles(tangent_of(mapped(rounded))(f64s({1.25, 3}))),
              ElementsAreArray<double>({1.25, 3}));
}

TEST(CustomJvp, MayGiveATangentThatDependsOnNoOther) {
  const Unary flat = custom_jvp(
      [](const Tensor& x) { return x * x; },
      [](const Tensor& x, const Tensor&, const Tensor&) { return zeros(x.shape(), x.dtype()); });
  expect_slopes(flat, {1.25, 3}, {0, 0});
  expect_slopes([&](const Tensor& x) { return flat(x) + 2 * x; }, {1.25, 3}, {2, 2});
  const auto [value, tangent] = linearize(flat, scalar(3.0));
  EXPECT_EQ(value.item<double>(), 9);
  EXPECT_EQ(tangent(scalar(1.0)).item<double>(), 0);
}

TEST(CustomJvp, AppliesAgainAtEachOrderThroughItsResult) {
  const Unary f =
      custom_jvp([](const Tensor& x) { return x + 1; },
                 [](const Tensor&, const Tensor& y, const Tensor& dx) { return 2 * y * dx; });
  EXPECT_EQ(gradient_of(tangent_of(gradient_of(f)))(scalar(2.0)).item<double>(), 24);
}

TEST(CustomJvp, DifferentiatesWhatItCapturesThroughTheFunction) {
  const Binary f = [](const Tensor& x, const Tensor& w) {
    return custom_jvp([&](const Tensor& t) { return t * t * w; },
                      [](const Tensor&, const Tensor&, const Tensor& dt) { return 100 * dt; })(x);
  };
  const auto [dx, dw] = grad<0, 1>(f)(scalar(3.0), scalar(2.0));
  EXPECT_EQ(dx.item<double>(), 100);
  EXPECT_EQ(dw.item<double>(), 9);
  const Unary in_w = [&](const Tensor& x) { return std::get<1>(grad<0, 1>(f)(x, scalar(2.0))); };
  EXPECT_EQ(gradient_of(in_w)(scalar(3.0)).item<double>(), 6);
}

TEST(CustomJvp, TakesSparseAndIntegerArguments) {
  const auto product =
      custom_jvp([](const SparseTensor& a, const Tensor& x,
                    const Tensor& n) { return matmul(a, x) * cast(n, DType::f64); },
                 [](const SparseTensor& a, const Tensor& x, const Tensor&, const Tensor&,
                    const SparseTensor& da, const Tensor& dx,
                    const Tensor&) { return matmul(a, dx) + matmul(da, x); });
  const auto loss = [&](const SparseTensor& a, const Tensor& xs) {
    return sum(mapped([&](const Tensor& x) { return product(a, x, scalar(5)); })(xs));
  };
  const auto [da, dx] = grad<0, 1>(loss)(csr<double>({0, 2}, {1, 0}, {2, 3}, {1, 2}),
                                         reshape(f64s({1, 2, 4, 8}), {2, 2, 1}));
  EXPECT_THAT(doubles(da.values()), ElementsAreArray({10, 5}));
  EXPECT_THAT(doubles(dx), ElementsAreArray({3, 2, 3, 2}));
}

Unary clipped_gradient() {
  return custom_vjp([](const Tensor& x) { return std::pair{x * x, x}; },
                    [](const Tensor& x, const Tensor& dy) { return clamp(2 * x * dy, -5, 5); });
}

TEST(CustomVjp, UsesItsResidualsAndSurvivesVmap) {
  EXPECT_EQ(clipped_gradient()(scalar(4.0)).item<double>(), 16);
  expect_slopes(clipped_gradient(), {1, 4}, {2, 5});
  EXPECT_THAT(doubles(mapped(hessian(clipped_gradient()))(f64s({1, 4}))), ElementsAreArray({2, 0}));
}

TEST(CustomVjp, SumsTheCotangentsOfAnArgumentThatBatchElementsShare) {
  const Binary f = custom_vjp(
      [](const Tensor& x, const Tensor& w) { return std::pair{x * w, std::tuple{x, w}}; },
      [](const std::tuple<Tensor, Tensor>& kept, const Tensor& dy) {
        return std::tuple{10 * dy * std::get<1>(kept), -dy * std::get<0>(kept)};
      });
  const Binary loss = [&](const Tensor& xs, const Tensor& w) {
    return sum(vmap(f, {0, unmapped})(xs, w));
  };
  const auto [dx, dw] = grad<0, 1>(loss)(f64s({1, 2}), scalar(3.0));
  EXPECT_THAT(doubles(dx), ElementsAreArray({30, 30}));
  EXPECT_EQ(dw.item<double>(), -3);
}

TEST(CustomVjp, KeepsItsRuleUnderAnOuterDerivative) {
  const Unary straight = custom_vjp([](const Tensor& x) { return std::pair{round(x), x}; },
                                    [](const Tensor&, const Tensor& dy) { return dy; });
  const Unary value = [&](const Tensor& x) { return value_and_grad(straight)(x).first; };
  const Unary square = [&](const Tensor& x) { return straight(x) * straight(x); };
  EXPECT_EQ(gradient_of(value)(scalar(1.2)).item<double>(), 1);
  EXPECT_EQ(gradient_of(gradient_of(square))(scalar(1.2)).item<double>(), 2);
  EXPECT_THAT(thrown([&] { tangent_of(value)(scalar(1.2)); }), HasSubstr("forward mode"));
}

TEST(CustomVjp, AHeldElementAddsNothingToTheGradientOfASharedValue) {
  const Unary normalised = custom_vjp([](const Tensor& x) { return std::pair{x, x}; },
                                      [](const Tensor&, const Tensor& dy) { return dy / abs(dy); });
  const Unary loss = [&](const Tensor& w) {
    const Unary element = [&](const Tensor& x) {
      return either(x > 0, [&] { return normalised(w * x); }, [&] { return x; });
    };
    return sum(mapped(element)(f64s({2, -1})));
  };
  EXPECT_EQ(gradient_of(loss)(scalar(3.0)).item<double>(), 2);
}

TEST(CustomVjp, RefusesForwardModeOnlyWhereItIsNeeded) {
  const Unary forward = tangent_of(clipped_gradient());
  for (const Unary& f : {forward, jitted(forward), gradient_of(forward), tangent_of(forward),
                         Unary(jacfwd(clipped_gradient()))})
    EXPECT_THAT(thrown([&] { f(scalar(1.0)); }), HasSubstr("custom_vjp: forward mode"));
  const Unary aside = [](const Tensor& x) { return x * detach(clipped_gradient()(x)); };
  EXPECT_EQ(tangent_of(aside)(scalar(3.0)).item<double>(), 9);
}

TEST(CustomTranspose, ServesReverseModeAndIsTransposedBackToTheFunction) {
  const Binary scaled =
      custom_transpose([](const Tensor& k, const Tensor& x) { return k * x; },
                       [](const Tensor& k, const Tensor& dy) { return (k + 100) * dy; });
  const Unary f = [&](const Tensor& x) { return scaled(scalar(2.0), x); };
  expect_slopes(f, {1, 3}, {102, 102});
  EXPECT_EQ(tangent_of(f)(scalar(1.0)).item<double>(), 2);
  const Unary once = linear_transpose(f, scalar(0.0));
  EXPECT_EQ(once(scalar(1.0)).item<double>(), 102);
  EXPECT_EQ(Unary(linear_transpose(once, scalar(0.0)))(scalar(1.0)).item<double>(), 2);
  expect_slopes([&](const Tensor& k) { return scaled(k * k, scalar(5.0)); }, {1, 3}, {10, 30});
}

TEST(CustomRules, NameTheLeafThatIsWrong) {
  const Unary same = [](const Tensor& x) { return x; };
  const Tensor x = f64s({1, 2});
  EXPECT_EQ(thrown([&] {
              custom_jvp(same,
                         [](const Tensor&, const Tensor&, const Tensor& dx) { return sum(dx); })(x);
            }),
            "custom_jvp: the rule's tangent is f64[], but the result is f64[2]");
  EXPECT_EQ(thrown([&] {
              custom_vjp(
                  [](const Tensor& a, const Tensor& b) { return std::pair{a + b, std::tuple{}}; },
                  [](std::tuple<>, const Tensor& dy) { return std::tuple{dy, dy}; })(x,
                                                                                     scalar(1.0));
            }),
            "custom_vjp: the backward rule's cotangent[1] is f64[2], but the argument[1] is f64[]");
  EXPECT_EQ(thrown([&] { custom_transpose(summed(same), same)(x); }),
            "custom_transpose: the transpose's result is f64[], but the last argument is f64[2]");
  EXPECT_EQ(thrown([&] { root(summed(same), [&] { return same(x); }); }),
            "root: the residual is f64[], but the solver's x is f64[2]");
  EXPECT_EQ(thrown([&] { root(same, [] { return scalar(1); }); }),
            "root: the solver's x is i32[]; expected a floating dtype");
}

/// x0 + 2 c x1 = c and x1^2 = c, whose Jacobian is not symmetric.
Tensor system_residual(const Tensor& x, const Tensor& c) {
  const Tensor x0 = slice(x, 0, 0, 1);
  const Tensor x1 = slice(x, 0, 1, 2);
  return concatenate({x0 + 2 * c * x1 - c, x1 * x1 - c});
}

/// Its derivative is zero, so a right one cannot come from here.
Tensor system_solution(const Tensor& c) { return detach(stack({c - 2 * c * sqrt(c), sqrt(c)})); }

/// x0 + 10 x1 is c - 2 c^1.5 + 10 c^0.5.
void expect_derivatives_of_the_system(const Unary& solution) {
  const Unary f = [&](const Tensor& c) { return sum(solution(c) * f64s({1, 10})); };
  expect_slopes(f, {1, 4}, {3, -2.5});
  EXPECT_THAT(doubles(tangent_of(mapped(f))(f64s({1, 4}))), is_near({3, -2.5}));
  for (const auto first : {gradient_of, tangent_of}) {
    for (const auto second : {gradient_of, tangent_of})
      EXPECT_NEAR(second(first(f))(scalar(4.0)).item<double>(), -1.5 / 2 - 2.5 / 8, 1e-12);
  }
  EXPECT_NEAR(gradient_of(gradient_of(gradient_of(f)))(scalar(4.0)).item<double>(),
              0.75 / 8 + 3.75 / 32, 1e-12);
}

TEST(Root, HasEveryOrderOfDerivativeWithTheDenseSolve) {
  expect_derivatives_of_the_system([](const Tensor& c) {
    return root([&](const Tensor& x) { return system_residual(x, c); },
                [&] { return system_solution(c); });
  });
}

TEST(Root, TracesALinearSolveOnceAndTransposesItsOperatorInsideLoops) {
  int traces = 0;
  // Conjugate gradients on the normal equations, which end in two steps.
  const auto solve = [&](const Unary& apply, const Tensor& b) {
    ++traces;
    const Unary transposed = linear_transpose(apply, b);
    using State = std::array<Tensor, 3>;
    const auto step = [&](const State& state) {
      const auto& [v, r, p] = state;
      const Tensor image = transposed(apply(p));
      const Tensor length = sum(r * r) / sum(p * image);
      const Tensor next = r - length * image;
      return State{v + length * p, next, next + sum(next * next) / sum(r * r) * p};
    };
    const auto small = [](const State& state) { return sum(state[1] * state[1]) < 1e-27; };
    return iterate(20, small, step, State{b * 0, transposed(b), transposed(b)})[0];
  };
  const Unary solution = jitted([&](const Tensor& c) {
    return root([&](const Tensor& x) { return system_residual(x, c); },
                [&] { return system_solution(c); }, solve);
  });
  expect_derivatives_of_the_system(solution);
  EXPECT_EQ(traces, 1);
}

TEST(Root, SolvesForATreeOfSeveralDTypes) {
  using Pair = std::pair<Tensor, Tensor>;
  const Unary f = [](const Tensor& c) {
    // Neither residual reads its own unknown, so the solve must pivot.
    const auto residual = [&](const Pair& x) {
      return Pair{cast(x.second - 2 * c, DType::f32), cast(x.first, DType::f64) - c * c};
    };
    const auto [a, b] =
        root(residual, [&] { return detach(Pair{cast(c * c, DType::f32), 2 * c}); });
    return cast(a, DType::f64) + 10 * b;
  };
  EXPECT_EQ(gradient_of(f)(scalar(3.0)).item<double>(), 26);
}

TEST(Root, RefusesAResidualThatJoinsBatchElements) {
  const LaneAxis batch;
  const Unary f = [&](const Tensor& c) {
    return root([&](const Tensor& x) { return x + sum(lanes(batch, x)) - c; }, [&] { return c; });
  };
  EXPECT_THAT(thrown([&] { vmap(batch, f)(f64s({1, 2})); }),
              HasSubstr("root: the residual calls lanes"));
}

}  // namespace
}  // namespace topos::test
