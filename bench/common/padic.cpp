#include "topos/padic.hpp"

#include <algorithm>
#include <optional>
#include <random>

#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "topos/indexing.hpp"
#include "topos/jit.hpp"
#include "topos/ops.hpp"

namespace topos::bench {
namespace {

PadicTensor random_matrix(const PadicRing& ring, std::int64_t size, std::mt19937_64& random) {
  std::vector<std::uint64_t> limbs(size * size * ring.limbs());
  std::ranges::generate(limbs, std::ref(random));
  return padic_from_limbs(tensor(limbs, {size, size, ring.limbs()}).to("cpu"), ring);
}

/// Makes half the tiles of each block vanish, another half for each block, and no tile of either
/// factor zero. A band of rows, or of columns, has at each inner position a valuation of 0 or of
/// half the precision. One factor has the latter at all even positions, and the other at all odd
/// ones. Each band has it at a random half of the rest.
void grade(PadicTensor& left, PadicTensor& right, std::int64_t block, std::mt19937_64& random) {
  const PadicRing ring = left.ring();
  const std::int64_t size = left.shape()[0];
  const std::int64_t bands = size / block;
  PadicScalar half(1, ring);
  for (int digit = 0; 2 * digit < ring.precision(); ++digit)
    half = half * PadicScalar(ring.prime(), ring);
  const auto scaled = [&](const PadicTensor& x, std::int64_t always) {
    std::vector<PadicScalar> scales, rest(size / 2, half);
    std::fill_n(rest.begin(), size / 4, PadicScalar(1, ring));
    for (std::int64_t band = 0; band < bands; ++band) {
      std::ranges::shuffle(rest, random);
      for (std::int64_t i = 0; i < size; ++i)
        scales.push_back(i % 2 == always ? half : rest[i / 2]);
    }
    return reshape(reshape(x, {bands, size / bands, size}) * padic(scales, {bands, 1, size}, ring),
                   {size, size});
  };
  left = scaled(left, 0);
  right = transpose(scaled(right, 1));
}

Tensor sample_of(const Tensor& limbs) {
  return cast(slice(limbs, 2, 0, 1) & (PadicProblem::kSampleModulus - 1), DType::f32);
}

class Unskipped final : public Solver {
 public:
  Unskipped(PadicTensor left, PadicTensor right)
      : left_(std::move(left)), right_(std::move(right)) {}

  void run() override { result_ = multiply_(left_, right_); }
  std::vector<float> answer() const override { return sample_of(result_).to_vector<float>(); }

 private:
  PadicTensor left_, right_;
  std::function<Tensor(const PadicTensor&, const PadicTensor&)> multiply_ =
      jit([](const PadicTensor& a, const PadicTensor& b) { return matmul(a, b).limbs(); });
  Tensor result_;
};

std::unique_ptr<Solver> prepare_unskipped(const PadicProblem& problem) {
  const PadicRing ring(problem.prime, problem.precision);
  const auto matrix = [&](const std::vector<std::int64_t>& limbs) {
    return padic_from_limbs(tensor(limbs, {problem.size, problem.size, ring.limbs()}).to("cpu"),
                            ring);
  };
  return std::make_unique<Unskipped>(matrix(problem.left), matrix(problem.right));
}

/// A product of random matrices or, with `skipping`, of ones where half the tiles vanish.
Case padic_product(const PadicRing& ring, std::int64_t size, std::optional<SkipOptions> skipping,
                   const PadicPeer& peer) {
  const auto make = [=] {
    std::mt19937_64 random;
    PadicTensor left = random_matrix(ring, size, random), right = random_matrix(ring, size, random);
    if (skipping) grade(left, right, skipping->block, random);
    const auto limbs_of = [](const PadicTensor& x) { return x.limbs().to_vector<std::int64_t>(); };
    PadicProblem problem{ring.prime(), ring.precision(), ring.limb_digits(),
                         size,         limbs_of(left),   limbs_of(right)};
    // Workloads pass plain tensors, which here are a factor's only leaf.
    const auto product = jit([left, skipping](const io::NamedTensors& in) {
      const auto factor = [&](const char* name) {
        return tree_map([&](const Tensor& /*limbs*/) { return in.at(name); }, left);
      };
      return skipping ? skipping_matmul(factor("left"), factor("right"), *skipping).product.limbs()
                      : matmul(factor("left"), factor("right")).limbs();
    });
    const Shape shape = left.limbs().shape();
    Workload workload{
        .function = product,
        .arguments = {{"left", tensor(problem.left, shape)},
                      {"right", tensor(problem.right, shape)}},
        .work = {Unit::flops, 2 * size * size * size},
        .answer = [product](const io::NamedTensors& in) { return sample_of(product(in)); }};
    return std::pair(std::move(problem), std::move(workload));
  };
  const std::string name = fmt::format("{}_{}:{}", ring.prime(), ring.precision(), size);
  return make_case(
      skipping ? fmt::format("padic_skipping:{}/block:{}", name, skipping->block) : "padic:" + name,
      make, std::vector{peer});
}

}  // namespace

std::vector<Case> padic_products(bool smoke, const PadicPeer& peer) {
  const PadicPeer unskipped{"unskipped", "topos", prepare_unskipped};
  const PadicRing small(5, 9), middle(5, 18), word(5, 26), limbs(3, 81);
  if (smoke) {
    return {padic_product(word, 24, {}, peer), padic_product(limbs, 24, {}, peer),
            padic_product(limbs, 24, SkipOptions{12}, unskipped)};
  }
  std::vector<Case> all;
  for (const PadicRing& ring : {small, middle, word, limbs}) {
    all.push_back(padic_product(ring, 1024, {}, peer));
  }
  all.push_back(padic_product(middle, 2048, SkipOptions{512}, unskipped));
  return all;
}

}  // namespace topos::bench
