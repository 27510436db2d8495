// Dense products under `fast` and `tf32`: which go to the vendor, and how far from the truth.

#include <cmath>

#include <gmock/gmock.h>

#include "backends/gpu/lower/steps.hpp"
#include "tests/backends/gpu/support.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

/// A product that is linear in each of two factors, and the length of its sums.
struct Bilinear {
  std::function<Tensor(const Tensor&, const Tensor&)> of;
  Tensor left, right;
  int terms;
  bool right_is_captured = false;
};

Tensor plain_product(const Tensor& a, const Tensor& b) { return matmul(a, b); }

auto convolution_with(ConvOptions options) {
  return [options = std::move(options)](const Tensor& x, const Tensor& w) {
    return conv(x, w, options);
  };
}

/// The most that one rounding to `dtype` changes a normal number, as a share of it.
double unit_roundoff(DType dtype) {
  if (dtype == DType::f16) return 0x1p-11;
  if (dtype == DType::bf16) return 0x1p-8;
  return dtype == DType::f32 ? 0x1p-24 : 0x1p-53;
}

class GpuVendor : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && device().kind() == DeviceKind::hip) GTEST_SKIP() << "no dense library";
  }

  /// Expects each product within the bound of docs/numerics.md, on the first call and on replays.
  /// Gives the plan, and keeps the results.
  std::string expect_within_bound(const std::vector<Bilinear>& products, Numerics numerics) {
    const auto site = jit(
        [&](const Tensors& x) {
          Tensors all;
          for (const Bilinear& product : products) {
            const std::size_t first = 2 * all.size();
            all.push_back(
                product.of(x[first], product.right_is_captured ? product.right : x[first + 1]));
          }
          return all;
        },
        {.numerics = numerics});
    Tensors arguments;
    for (const Bilinear& product : products) {
      arguments.insert(arguments.end(), {product.left.to(device()), product.right.to(device())});
    }
    results_ = site(arguments);
    for (int call = 0; call < 4; ++call) EXPECT_TRUE(compare(site(arguments), results_).ok());
    for (std::size_t i = 0; i < products.size(); ++i) {
      EXPECT_LE(share_of_bound(products[i], results_[i], numerics), 1) << "product " << i;
    }
    return site.plan(arguments).text;
  }

  static double share_of_bound(const Bilinear& product, const Tensor& found, Numerics numerics) {
    const auto wide = [](const Tensor& x) { return cast(x.to("reference"), DType::f64); };
    const DType dtype = found.dtype();
    const Tensor truth = product.of(wide(product.left), wide(product.right));
    const Tensor magnitude = product.of(abs(wide(product.left)), abs(wide(product.right)));
    const double summing =
        2 * product.terms * unit_roundoff(dtype == DType::f64 ? dtype : DType::f32);
    const double narrowing = numerics == Numerics::tf32 && dtype == DType::f32 ? 0x1p-9 : 0;
    const Tensor bound = magnitude * (summing + narrowing) + abs(truth) * unit_roundoff(dtype);
    // A window of nothing but padding has a bound of 0, and no error.
    return max(abs(wide(found) - truth) / (bound + 1e-300)).item<double>();
  }

  static int count_of(const std::string& text, const std::string& part) {
    int count = 0;
    for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
    return count;
  }

  Tensor draw(const Shape& shape, DType dtype = DType::f32) { return random_.tensor(shape, dtype); }

  Tensors results_;
};

TEST(VendorLimits, NoSparseProductOverflowsTheGridOfCusparse) {
  const SparseTensor matrix = csr<float>({0, 1}, {0}, {1}, {1, 1});
  const detail::Pattern& pattern = *detail::pattern_of(detail::Handles::pattern(matrix));
  EXPECT_TRUE(detail::gpu::suits_vendor(pattern, DType::f32, 1'048'560));
  EXPECT_FALSE(detail::gpu::suits_vendor(pattern, DType::f32, 1'048'561));
}

TEST(VendorLimits, NoDenseOperandOverflowsThePositionsOfRocsparse) {
  const SparseTensor matrix = csr<float>({0, 1}, {0}, {1}, {1, 65'536});
  const detail::Pattern& pattern = *detail::pattern_of(detail::Handles::pattern(matrix));
  EXPECT_TRUE(detail::gpu::suits_vendor(pattern, DType::f32, 32'767));
  EXPECT_FALSE(detail::gpu::suits_vendor(pattern, DType::f32, 32'768));
}

TEST_P(GpuVendor, FullPrecisionGoesThereOnlyIfItNeedsNoCopy) {
  const auto transposes = [](const Tensor& a, const Tensor& b) {
    return matmul(transpose(a), transpose(b)) * 2;
  };
  const auto columns_from = [](std::int64_t first) {
    return [first](const Tensor& a, const Tensor& b) {
      return matmul(slice(a, 1, first, first + 30), b);
    };
  };
  const std::string plan = expect_within_bound(
      {{plain_product, draw({9, 300}), draw({300, 11}), 300},
       {transposes, draw({40, 9}, DType::f64), draw({11, 40}, DType::f64), 40},
       {plain_product, draw({9, 20}), draw({3, 20, 11}), 20},
       {plain_product, draw({70, 33}), draw({33}), 33},
       {columns_from(4), draw({9, 37}), draw({30, 11}), 30},
       {columns_from(1), draw({9, 37}), draw({30, 11}), 30},
       {convolution_with({.padding = {{1, 1}}}), draw({2, 4, 9}), draw({8, 4, 3}), 12}},
      Numerics::fast);
  EXPECT_EQ(count_of(plan, "vendor's GEMM"), 5) << plan;
  EXPECT_EQ(count_of(plan, "matmul_tiled"), 2) << plan;
}

TEST_P(GpuVendor, HalvesReachTensorCoresAsHalves) {
  const auto heads = [](const Tensor& a, const Tensor& b) {
    return matmul(transpose(a, {0, 2, 1, 3}), transpose(b, {0, 2, 3, 1}));
  };
  const auto widened = [](const Tensor& a, const Tensor& b) {
    const DType wide = a.dtype() == DType::f64 ? DType::f64 : DType::f32;
    return matmul(cast(a, wide), cast(b, wide));
  };
  const auto half = [&](const Shape& shape) { return draw(shape, DType::f16); };
  const std::string plan = expect_within_bound(
      {{plain_product, half({9, 300}), half({300, 16}), 300},
       {plain_product, draw({9, 40}, DType::bf16), draw({40, 11}, DType::bf16), 40, true},
       {heads, half({2, 9, 3, 8}), half({2, 9, 3, 8}), 8},
       {widened, half({9, 40}), half({40, 11}), 40},
       {widened, half({9, 40}), draw({40, 11}), 40, true}},
      Numerics::fast);
  EXPECT_EQ(count_of(plan, "factors in f16"), 3) << plan;
  EXPECT_EQ(count_of(plan, "factors in bf16"), 1) << plan;
  // The last one's weights do not fit f16.
  EXPECT_EQ(count_of(plan, "matmul_tiled"), 1) << plan;
}

TEST_P(GpuVendor, EvenlyPaddedConvolutionsOfHalvesGoThere) {
  const Tensor image = draw({2, 8, 9, 10}, DType::f16);
  const auto with = [&](const Shape& weights, const ConvOptions& options) {
    return Bilinear{convolution_with(options), image, draw(weights, DType::f16),
                    static_cast<int>(weights.elements() / weights[0]), true};
  };
  const std::string plan = expect_within_bound(
      {with({8, 8, 3, 3}, {.padding = {{1, 1}, {1, 1}}}),
       with({8, 8, 3, 2}, {.slides = {{2, 1}, {3, 2}}, .padding = {{1, 1}, {2, 2}}}),
       with({8, 8, 1, 5}, {.padding = {{0, 0}, {2, 2}}}),
       with({8, 8, 5, 1}, {.padding = {{2, 2}, {0, 0}}}),
       with({8, 8, 1, 1}, {.padding = {{1, 1}, {1, 1}}}),
       with({8, 8, 3, 3}, {.padding = {{0, 1}, {1, 1}}}),
       with({8, 4, 3, 3}, {.padding = {{1, 1}, {1, 1}}, .groups = 2})},
      Numerics::fast);
  if (plan.find("cudnn") != std::string::npos ||
      plan.find("cuDNN's headers") != std::string::npos) {
    TOPOS_SKIP_FOR_WANT_OF("cudnn", "there is no cuDNN");
  }
  EXPECT_EQ(count_of(plan, "vendor's convolution"), 5) << plan;
  EXPECT_EQ(count_of(plan, "matmul_tiled"), 2) << plan;
}

TEST_P(GpuVendor, ATransposedConvolutionIsStoredOnlyForTensorCores) {
  const auto widen = [](const Tensor& x, const Tensor& w) { return conv_transpose(x, w); };
  const std::string plan =
      expect_within_bound({{widen, draw({2, 8, 9}, DType::f16), draw({8, 8, 3}, DType::f16), 24},
                           {widen, draw({2, 8, 9}), draw({8, 8, 3}), 24}},
                          Numerics::fast);
  EXPECT_THAT(plan, testing::ContainsRegex("factors in f16[^\n]*GEMM, fold_windows"));
  EXPECT_EQ(count_of(plan, "fold_product"), 1) << plan;
}

TEST_P(GpuVendor, PaddingThatIsNotZeroStaysWithTheProjectsKernel) {
  const Tensor weights = draw({8, 8, 3}, DType::f16);
  const auto plan_with = [&](float fill) {
    const auto layer = [&](const Tensors& x, const Matrices& /*none*/) {
      const Tensor windows = unfold(pad(x[0], {{0, 0}, {1, 1}, {0, 0}}, fill), 1, 3);
      return Tensors{
          matmul(reshape(transpose(windows, {0, 1, 3, 2}), {18, 24}), reshape(weights, {24, 8}))};
    };
    detail::gpu::Target any = target();
    any.dense_workspace = [](const abi::DenseShape& /*shape*/) { return std::size_t{0}; };
    return remarks_of(schedule_of({layer, {draw({2, 9, 8}, DType::f16)}}, any));
  };
  EXPECT_EQ(count_of(plan_with(0), "vendor's convolution"), 1);
  EXPECT_EQ(count_of(plan_with(1), "vendor's convolution"), 0);
}

TEST_P(GpuVendor, OnlyTf32NarrowsSingles) {
  const std::vector<Bilinear> products{{plain_product, draw({64, 32}), draw({32, 64}), 32},
                                       {convolution_with({.padding = {{1, 1}, {1, 1}}}),
                                        draw({2, 8, 6, 6}), draw({8, 8, 3, 3}), 72}};
  EXPECT_THAT(expect_within_bound(products, Numerics::tf32), testing::HasSubstr("factors in TF32"));
  // A card may have no TF32.
  if (!device().is_gpu()) {
    EXPECT_GT(share_of_bound(products[0], results_[0], Numerics::fast), 1);
    EXPECT_GT(share_of_bound(products[1], results_[1], Numerics::fast), 1);
  }
  EXPECT_TRUE(check(CheckOptions{{device()}, Numerics::tf32}, plain_product, products[0].left,
                    products[0].right)
                  .ok());
}

TEST_P(GpuVendor, AProductThatTheVendorRefusesRunsHereAndThePlanSaysWhy) {
  detail::gpu::Target without = target();
  without.dense_workspace = [](const abi::DenseShape& /*shape*/) -> std::size_t {
    throw detail::gpu::Unsupported("no such kernel");
  };
  const auto square = [](const Tensors& x, const Matrices& /*none*/) {
    return Tensors{matmul(x[0], x[0])};
  };
  EXPECT_THAT(expect_bits({square, {draw({9, 9})}}, without),
              testing::ContainsRegex("no such kernel.*matmul_tiled"));
}

// Nothing here depends on the warp's width.
const std::vector<DeviceSetup> kVendorSetups{{"emu32", "emu32"}, {"gpu", "gpu"}};
TOPOS_ON_SETUPS(GpuVendor, kVendorSetups);

}  // namespace
}  // namespace topos::test
