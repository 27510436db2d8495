#include "tests/shard/shard.hpp"
#include "topos/topos.hpp"

namespace topos::test::shard {
namespace {

SparseTensor uneven_matrix() {
  return Random(4).sparse({6, 5}, [](std::int64_t row) { return row == 0 ? 5 : 1; }, DType::f64);
}

TEST(SplitSparse, RowsAreBalancedByEntries) {
  const SparseTensor matrix = uneven_matrix();
  const SparseTensor split = matrix.to(Placement::split(cpus(2), 0));
  EXPECT_EQ(parts(split.values())[0].shape(), Shape{5});
  EXPECT_EQ(matmul(split, ones({5}, DType::f64)).placement(),
            Placement::split(cpus(2), 0, {0, 1, 6}));
  EXPECT_EQ(digest({split.to("cpu").values()}), digest({matrix.values()}));
  EXPECT_THAT(thrown([&] { matrix.to(Placement::split(cpus(2), 1)); }),
              testing::HasSubstr("splits by rows"));
}

TEST(SplitSparse, ARowSplitProductHasTheBitsOfOneDeviceAndNoCollective) {
  const SparseTensor matrix = uneven_matrix();
  const Tensor x = Random(5).tensor({5, 3}, DType::f64);
  const auto product = jit([](const SparseTensor& a, const Tensor& b) { return matmul(a, b); });
  const std::string expected = digest({product(matrix.to("reference"), x)});
  for (const DeviceSet& devices : {cpus(2), cpus(7), DeviceSet{"emu32", "emu64"}}) {
    const SparseTensor split = matrix.to(Placement::split(devices, 0));
    EXPECT_EQ(digest({product(split, x)}), expected);
    EXPECT_THAT(collectives(product.plan(split, x)), testing::IsEmpty());
  }
  const SparseTensor split = matrix.to(Placement::split(cpus(2), 0));
  const auto twice =
      jit([&](const Tensor& b) { return transposed_matmul(split, matmul(split, b)); });
  EXPECT_THAT(collectives(twice.plan(x)), testing::ElementsAreArray({"all-reduce f64[5, 3]"}));
  EXPECT_THAT(thrown([&] { matmul(split, x.to(Placement::split(cpus(2), 0))); }),
              testing::HasSubstr(".to(Placement::replicated("));
}

TEST(SplitSparse, GradientsMatchOneDevice) {
  const SparseTensor matrix = uneven_matrix();
  const Tensor x = Random(6).tensor({7, 6}, DType::f64);
  const auto slopes = jit([](const SparseTensor& a, const Tensor& b) {
    const auto [da, db] = grad<0, 1>([](const SparseTensor& w, const Tensor& in) {
      return sum(sin(matmul(w, transpose(tanh(matmul(in, w)))))) + sum(sin(row_sum(w)));
    })(a, b);
    return std::pair{da, db};
  });
  const auto leaves = [](const std::pair<SparseTensor, Tensor>& both) {
    return Tensors{both.first.values(), both.second};
  };
  const Tensors expected = leaves(slopes(matrix.to("reference"), x));
  const Placement rows = Placement::split(cpus(3), 0);
  expect_close(leaves(slopes(matrix.to(rows), x)), expected);
  expect_close(leaves(slopes(matrix.to(Placement::replicated(cpus(3))), x.to(rows))), expected);
  expect_close(leaves(slopes(matrix.to(Placement::cut(square(), {{0, {"model"}}})),
                             x.to(Placement::cut(square(), {{0, {"data"}}})))),
               expected);
}

TEST(SplitSparse, ASolveAndItsGradientMatchOneDevice) {
  const SparseTensor matrix = csr<double>({0, 2, 5, 8, 10}, {0, 1, 0, 1, 2, 1, 2, 3, 2, 3},
                                          {4, -1, -1, 4, -1, -1, 4, -1, -1, 4}, {4, 4});
  const Tensor b = tensor<double>({2, 4, 6, 13}, {4});
  const auto solved = [&](const SparseTensor& a) {
    const auto x = [&](const SparseTensor& m) { return solve(m, b).x; };
    return Tensors{x(a), grad([&](const SparseTensor& m) { return sum(x(m)); })(a).values()};
  };
  const Tensors found = solved(matrix.to(Placement::split(cpus(2), 0)));
  expect_close({found[0]}, {tensor<double>({1, 2, 3, 4}, {4})}, 1e-9);
  expect_close(found, solved(matrix.to("reference")), 1e-9);
}

TEST(SplitSparse, ASplitBatchKeepsItsLayersInOneStep) {
  const SparseTensor layer = Random(8).sparse({64, 64}, 8);
  const auto network = jit([&](Tensor y) {
    for (int i = 0; i < 4; ++i) y = clamp(matmul(y, layer) + 0.1, 0, 32);
    return y;
  });
  const Tensor x = Random(9).tensor({37, 64});
  const Tensor split = x.to(Placement::split(cpus(4), 0));
  EXPECT_EQ(network.plan(split).steps, 1) << network.plan(split);
  EXPECT_EQ(digest({network(split)}), digest({network(x.to("reference"))}));
}

}  // namespace
}  // namespace topos::test::shard
