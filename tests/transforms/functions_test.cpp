#include <cmath>
#include <thread>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::Pointwise;

struct Affine {
  Tensor w, b;
  TOPOS_FIELDS(w, b)
};

Tensor list(const std::vector<double>& values) { return tensor(values, {std::ssize(values)}); }

const auto squares = [](const Tensor& x) { return sum(x * x); };

TEST(Grad, GivesEachGradientInItsOwnTypeInTheOrderAsked) {
  const auto f = [](const Affine& p, const Tensor& x, const std::map<std::string, Tensor>& rest) {
    return sum(p.w * x) * rest.at("scale") * cast(rest.at("count"), DType::f64);
  };
  const Affine p{list({1, 2}), list({5})};
  const std::map<std::string, Tensor> rest{{"count", scalar(1)}, {"scale", scalar(2.0)}};
  const auto [drest, dx, dp] = grad<2, 1, 0>(f)(p, list({3, 4}), rest);
  EXPECT_THAT(doubles(dp.w), ElementsAreArray({6, 8}));
  EXPECT_THAT(doubles(dp.b), ElementsAreArray({0}));
  EXPECT_THAT(doubles(dx), ElementsAreArray({2, 4}));
  EXPECT_EQ(drest.at("scale").item<double>(), 11);
  EXPECT_EQ(drest.at("count").item<int>(), 0);
}

TEST(Grad, CarriesAuxiliaryResults) {
  const auto f = [](const Tensor& x) { return std::pair{squares(x), Affine{x + 1, argmax(x, 0)}}; };
  const auto [value, gradient] = value_and_grad(f)(list({3, 4}));
  EXPECT_EQ(value.first.item<double>(), 25);
  EXPECT_THAT(doubles(value.second.w), ElementsAreArray({4, 5}));
  EXPECT_EQ(value.second.b.item<std::int64_t>(), 1);
  EXPECT_THAT(doubles(gradient), ElementsAreArray({6, 8}));
}

TEST(Grad, KeepsNestedDerivativesApart) {
  const auto f = [](const Tensor& x) {
    return x * grad([&](const Tensor& y) { return x + y; })(scalar(1.0));
  };
  EXPECT_EQ(grad(f)(scalar(3.0)).item<double>(), 1);
  const auto fourth = [](const Tensor& x) { return x * x * x * x; };
  EXPECT_EQ(grad(grad(grad(fourth)))(scalar(2.0)).item<double>(), 48);
}

TEST(Grad, MatchesTheWorkedSlopeOfAFit) {
  const Tensor t = iota(16, DType::f64) * 0.25;
  const auto misfit = [&](const Tensor& w) { return squares(sin(w * t) - sin(3 * t)); };
  const auto [value, slope] = value_and_grad(misfit)(scalar(2.5));
  EXPECT_NEAR(value.item<double>(), 8.656353, 1e-6);
  EXPECT_NEAR(slope.item<double>(), -31.290789, 1e-6);
}

TEST(Grad, IsFiniteWhereTheFormulaIsNot) {
  const auto product = [](const Tensor& x) { return prod(x); };
  EXPECT_THAT(doubles(grad(product)(list({2, 0, 3}))), ElementsAreArray({0, 6, 0}));
  EXPECT_THAT(doubles(hessian(product)(list({0, 0, 3}))),
              ElementsAreArray({0, 3, 0, 3, 0, 0, 0, 0, 0}));
  const auto power = [](const Tensor& a, const Tensor& b) { return sum(pow(a, b)); };
  const auto [base, exponent] = grad<0, 1>(power)(list({0, 0, 0}), list({0, 1, 2}));
  EXPECT_THAT(doubles(base), ElementsAreArray({0, 1, 0}));
  EXPECT_THAT(doubles(exponent), ElementsAreArray({0, 0, 0}));
  EXPECT_THAT(doubles(grad([](const Tensor& x) { return mean(x); })(list({INFINITY, 1}))),
              ElementsAreArray({0.5, 0.5}));
  // A constant has no tangent at all, so nothing is multiplied by the infinite slope at 0.
  EXPECT_EQ(grad([](const Tensor& x) { return x + sqrt(detach(x)); })(scalar(0.0)).item<double>(),
            1);
}

TEST(Grad, KeepsDtypesAndDevices) {
  const Tensor x = cast(list({1.5, -2}), DType::bf16).to("cpu:1");
  const Affine gradient =
      grad([](const Affine& p) { return squares(cast(p.w * 2, DType::f64)); })(Affine{x, x});
  EXPECT_EQ(gradient.w.dtype(), DType::bf16);
  EXPECT_THAT(doubles(gradient.w), ElementsAreArray({12, -16}));
  EXPECT_EQ(gradient.b.placement(), Placement("cpu:1"));
}

TEST(Grad, KeepsChecks) {
  const auto f = [](const Tensor& x) { return require(x > 0, "positive"), x; };
  EXPECT_EQ(thrown<RequireError>([&] { grad(f)(scalar(-1.0)).item<double>(); }),
            "require: positive");
  EXPECT_EQ(thrown<RequireError>([&] { doubles(vmap(f)(list({1, -1}))); }),
            "require: positive (false at [1] of [2])");
}

TEST(Grad, SaysWhatItCannotDifferentiate) {
  const auto same = [](const auto& x) { return x; };
  EXPECT_EQ(thrown([&] { grad(same)(list({1, 2})); }),
            "grad: the result is f64[2]; expected one floating element (sum it, or use vjp)");
  EXPECT_THAT(thrown([&] { value_and_grad(same)(Affine{scalar(1), scalar(1.0)}); }),
              HasSubstr("value_and_grad: the result.w is i32[]"));
  EXPECT_EQ(thrown([&] { grad(same)(scalar(1)); }),
            "grad: argument 0 is i32; expected a floating dtype");
}

TEST(Jvp, GivesBothInTheResultsType) {
  const auto f = [](const Tensor& a, const Tensor& b) { return Affine{a * b, a < b}; };
  const auto [y, dy] = jvp(f, std::tuple{scalar(2.0), scalar(3.0)}, {scalar(1.0), scalar(10.0)});
  EXPECT_EQ(y.w.item<double>(), 6);
  EXPECT_EQ(dy.w.item<double>(), 23);
  EXPECT_TRUE(y.b.item<bool>());
  EXPECT_FALSE(dy.b.item<bool>());
}

TEST(Jvp, NamesATangentThatDoesNotFit) {
  const auto same = [](const auto& x) { return x; };
  const Tensor x = list({1, 2});
  EXPECT_EQ(thrown([&] { jvp(same, Affine{x, x}, Affine{x, scalar(1.0)}); }),
            "jvp: the tangent[0].b is f64[]; expected f64[2]");
  EXPECT_EQ(thrown([&] { jvp(same, std::vector{x, x}, std::vector{x}); }),
            "jvp: there is no tangent[0][1]");
  EXPECT_EQ(thrown([&] { vjp(same, x).second(ones({2})); }),
            "vjp: the cotangent is f32[2]; expected f64[2]");
}

TEST(Vjp, APullbackCanBeCalledAgainAndInsideOtherTransforms) {
  const auto f = [](const Tensor& a, const Tensor& b) { return Affine{a * b, a}; };
  const auto [y, pullback] = vjp(f, list({1, 2}), list({3, 4}));
  EXPECT_THAT(doubles(y.w), ElementsAreArray({3, 8}));
  const auto [da, db] = pullback({list({1, 10}), list({0.5, 0.5})});
  EXPECT_THAT(doubles(da), ElementsAreArray({3.5, 40.5}));
  EXPECT_THAT(doubles(db), ElementsAreArray({1, 20}));
  const Tensor rows = tensor<double>({1, 0, 0, 1}, {2, 2});
  EXPECT_THAT(doubles(std::get<0>(vmap(pullback)(Affine{rows, rows * 0}))),
              ElementsAreArray({3, 0, 0, 4}));
}

TEST(Vjp, KeepsTheSourcesOfViewsAndCheapWork) {
  Random random(1);
  const Tensor x = random.tensor({8, 4, 16, 16}).to("cpu");
  const Tensor w = random.tensor({4, 4, 3, 3}).to("cpu");
  const auto stage = [](const Tensor& image, const Tensor& weights, const Tensor& scale) {
    const Tensor features = conv(image, weights, {.padding = {{1, 1}, {1, 1}}});
    return max_pool(relu(batch_norm_training(features, scale, scale).output), {2, 2});
  };
  const std::int64_t before = counters("cpu").live_bytes;
  const auto kept = vjp(stage, x, w, ones({4}));
  // The convolution's result, the pool's, a byte for each of its winners, and a few vectors.
  const std::int64_t elements = x.shape().elements();
  EXPECT_LE(counters("cpu").live_bytes - before, 4 * elements + elements + elements / 4 + 512);
}

TEST(Linearize, DoesNotComputeTheResultAgain) {
  const auto [y, tangent] = linearize([](const Tensor& x) { return exp(x); }, list({0, 1}));
  EXPECT_THAT(doubles(tangent(list({2, 1}))), ElementsAre(2, doubles(y)[1]));
  EXPECT_THAT(jit(tangent).program(list({0, 0})).text, testing::Not(HasSubstr("exp")));
}

TEST(LinearTranspose, TransposesLinearFunctionsOnly) {
  const auto f = [](const Tensor& x, const Tensor& picks) {
    return take(cumsum(x), picks) / 2 - mean(x) * 3;
  };
  const Tensor picks = tensor<int>({2, 0}, {2});
  const auto [dx, none] = linear_transpose(f, list({0, 0, 0}), picks)(list({2, 20}));
  EXPECT_THAT(doubles(dx), ElementsAre(11 - 22, 1 - 22, 1 - 22));
  for (const auto& g : std::vector<std::function<Tensor(Tensor)>>{
           [](Tensor x) { return x * x; }, [](Tensor x) { return 1 / x; }, relu,
           [](Tensor x) { return x * max(x); }, [](Tensor x) { return where(x > 0, x, 0); },
           [](Tensor x) { return cast(cast(x, DType::i32), DType::f64); }}) {
    EXPECT_THAT(thrown([&] { linear_transpose(g, list({1}))(list({1})); }),
                HasSubstr("linear_transpose: the function is not linear"));
  }
}

TEST(Jacobian, HasTheResultsAxesThenTheArguments) {
  const Tensor m = tensor<double>({1, 2, 3, 4, 5, 6}, {3, 2});
  const auto to_tree = [&](const Tensor& x) { return Affine{matmul(m, x), scalar(1.0)}; };
  const auto from_tree = [](const Tensor& k, const Affine& p) { return k * p.w + p.b; };
  const Affine p{list({1, 1}), scalar(0.0)};
  for (const Affine& blocks : {jacfwd(to_tree)(list({7, 8})), jacrev(to_tree)(list({7, 8}))})
    EXPECT_EQ(digest({blocks.w, blocks.b}), digest({m, list({0, 0})}));
  for (const Affine& blocks :
       {jacfwd<1>(from_tree)(list({2, 3}), p), jacrev<1>(from_tree)(list({2, 3}), p)}) {
    EXPECT_EQ(digest({blocks.w, blocks.b}),
              digest({tensor<double>({2, 0, 0, 3}, {2, 2}), list({1, 1})}));
  }
}

TEST(Vmap, MapsAnyAxisAndRepeatsWhatIsShared) {
  const Tensor m = tensor<double>({1, 2, 3, 4, 5, 6}, {2, 3});
  const auto f = [](const Tensor& k, const Tensor& x) { return Affine{sum(k * x), k}; };
  const Affine each = vmap(f, {unmapped, -1})(list({1, 10}), m);
  EXPECT_THAT(doubles(each.w), ElementsAreArray({41, 52, 63}));
  EXPECT_THAT(doubles(each.b), ElementsAreArray({1, 10, 1, 10, 1, 10}));
  const auto times = [](const Tensor& a, const Tensor& b) { return a * b; };
  EXPECT_THAT(doubles(vmap(vmap(times, {unmapped, 0}), {0, unmapped})(list({1, 2}), list({3, 4}))),
              ElementsAreArray({3, 4, 6, 8}));
  EXPECT_EQ(vmap(grad(squares))(zeros({0, 3})).shape(), Shape({0, 3}));
}

TEST(Vmap, NeverRepeatsASharedTableOrFactor) {
  const auto f = [](const Tensor& table, const Tensor& row) {
    return matmul(table, take(table, row));
  };
  const Tensor table = zeros({300, 300}).to("cpu");
  const PlanSummary plan = jit(vmap(f, {unmapped, 0})).plan(table, zeros({20}, DType::i32));
  EXPECT_LT(plan.arena_bytes, 300 * 300 * 4) << plan;
}

TEST(Vmap, NamesTheLeafThatDoesNotFit) {
  const auto same = [](const auto& x) { return x; };
  EXPECT_EQ(thrown([&] { vmap(same)(Affine{ones({2}), ones({3})}); }),
            "vmap: argument[0].b has a batch size of 3, but argument[0].w has 2");
  EXPECT_EQ(thrown([&] { vmap(same, {1})(ones({2})); }),
            "vmap: argument[0] is f32[2], which has no axis 1");
  EXPECT_EQ(thrown([&] { vmap(same, {0, 0})(ones({2})); }),
            "vmap: there are 2 axes for 1 arguments");
  EXPECT_THAT(thrown([&] { vmap(same, {unmapped})(ones({2})); }),
              HasSubstr("no argument is mapped"));
  SparseTensor matrix = csr<float>({0, 1}, {0}, {1}, {1, 1});
  EXPECT_THAT(thrown([&] { vmap(same)(matrix); }), HasSubstr("must be unmapped"));
  EXPECT_THAT(thrown([&] { vmap([&](const Tensor&) { return matrix; })(ones({2})); }),
              HasSubstr("return its values()"));
}

TEST(DerivedSites, RunTheFunctionOnceAndKeepTheirPlans) {
  int runs = 0;
  const auto f = jit([&](const Tensor& x) { return ++runs, sum(x * x * x); });
  const Tensor x = list({1, 2});
  f(x);
  EXPECT_THAT(doubles(grad(f)(x)), ElementsAreArray({3, 12}));
  EXPECT_THAT(doubles(vmap(grad(f))(stack({x, -x, x}))), ElementsAreArray({3, 12, 3, 12, 3, 12}));
  EXPECT_THAT(doubles(hessian(f)(x)), ElementsAreArray({6, 0, 0, 12}));
  EXPECT_THAT(doubles(vjp(f, x).second(scalar(2.0))), ElementsAreArray({6, 24}));
  EXPECT_EQ(jvp(f, x, x).second.item<double>(), 27);
  EXPECT_EQ(runs, 1);
  // Two spellings of one transform share a cache, and no others do.
  const auto cache = [](const auto& site) { return detail::Sites::cache_of(site); };
  EXPECT_EQ(cache(vmap(grad(f))), cache(vmap(grad(f))));
  EXPECT_NE(cache(vmap(f)), cache(vmap(f, {1})));
  EXPECT_NE(cache(grad(f)), cache(value_and_grad(f)));
}

TEST(DerivedSites, NeverKeepACapturedVariable) {
  Tensor factor;
  const auto scaled = jit([&](const Tensor& x) { return x * factor; });
  const auto outer = [&](const Tensor& k) {
    factor = k * k;
    return grad(scaled)(scalar(1.0)) + vjp(scaled, scalar(1.0)).second(scalar(1.0));
  };
  EXPECT_EQ(grad(outer)(scalar(3.0)).item<double>(), 12);
  EXPECT_EQ(grad(outer)(scalar(4.0)).item<double>(), 16);
}

TEST(DerivedSites, ServeManyThreads) {
  int runs = 0;
  const auto f = jit([&](const Tensor& x) { return ++runs, x * x; });
  std::array<double, 4> slopes{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(slopes.size());
    for (std::size_t t = 0; t < slopes.size(); ++t) {
      threads.emplace_back([&, t] {
        const Tensor x = scalar(static_cast<double>(t));
        slopes[t] = (grad(f)(x) + vjp(f, x).second(scalar(1.0))).item<double>();
      });
    }
  }
  EXPECT_THAT(slopes, ElementsAreArray({0, 4, 8, 12}));
  EXPECT_EQ(runs, 1);
}

TEST(EvalShape, RunsNothing) {
  const Tensor x = ones({2, 3});
  const std::int64_t before = counters(default_device()).launches;
  const Affine y = eval_shape([](const Tensor& t) { return Affine{sum(t, {0}), t > 0}; }, x);
  EXPECT_EQ(counters(default_device()).launches, before);
  EXPECT_EQ(y.w.shape(), Shape({3}));
  EXPECT_EQ(y.b.dtype(), DType::boolean);
  EXPECT_THAT(thrown([&] { y.w.to_vector<float>(); }), HasSubstr("has no elements"));
}

TEST(CheckGrads, FindsAWrongDerivativeOfAnyOrder) {
  const auto right = [](const Affine& p, const Tensor& i) { return tanh(take(p.w, i) * p.b); };
  EXPECT_TRUE(check_grads(right, Affine{list({1, 2}), list({0.5})}, scalar(1)).ok());
  EXPECT_TRUE(check_grads(right, Affine{ones({2}), ones({1})}, scalar(1)).ok());
  EXPECT_THAT(check_grads([](const Tensor& x) { return x * detach(x); }, list({1})).first_mismatch,
              HasSubstr("of the jvp is"));
  const auto right_once = [](const Tensor& x) { return detach(x) * (2 * x - detach(x)); };
  EXPECT_TRUE(check_grads({.order = 1}, right_once, list({1})).ok());
  EXPECT_THAT(check_grads(right_once, list({1})).first_mismatch, HasSubstr("jvp of the jvp"));
}

TEST(TreeMap, NeedsOneStructure) {
  const auto plus = [](const Tensor& a, const Tensor& b) { return a + b; };
  const std::vector one{list({1})};
  EXPECT_THAT(doubles(tree_map(plus, one, one)[0]), Pointwise(DoubleNear(0), {2.0}));
  EXPECT_THAT(thrown([&] { tree_map(plus, one, std::vector<Tensor>()); }), HasSubstr("differ"));
  const SparseTensor left = csr<float>({0, 1}, {0}, {1}, {1, 2});
  EXPECT_THAT(thrown([&] { tree_map(plus, left, csr<float>({0, 1}, {1}, {1}, {1, 2})); }),
              HasSubstr("different places"));
  EXPECT_THAT(thrown([&] { tree_map(squares, left); }), HasSubstr("the function gave []"));
}

}  // namespace
}  // namespace topos::test
