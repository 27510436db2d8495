// Block CSR against plain CSR of the same entries.

#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "bench/common/random.hpp"
#include "topos/block_sparse.hpp"
#include "topos/topos.hpp"

namespace topos::bench {
namespace {

constexpr std::int64_t kBlockSide = 16;
constexpr double kShareOfBlocks = 0.1;

SparseTensor random_blocks(std::int32_t size, std::mt19937& random) {
  std::bernoulli_distribution is_stored(kShareOfBlocks);
  BlockArrays arrays{.offsets = {0}};
  for (std::int32_t row = 0; row < size / kBlockSide; ++row) {
    for (std::int32_t column = 0; column < size / kBlockSide; ++column) {
      if (is_stored(random)) arrays.columns.push_back(column);
    }
    arrays.offsets.push_back(std::ssize(arrays.columns));
  }
  const Shape shape{arrays.offsets.back(), kBlockSide, kBlockSide};
  arrays.blocks = tensor(random_values(shape.elements(), random), shape);
  return block_csr(std::move(arrays), {size, size});
}

/// A captured matrix is analysed and packed once. An argument may change, as weights do in
/// training.
enum class Passing : std::uint8_t { argument, captured };

std::function<Tensor(const Tensor&)> product_with(const SparseTensor& matrix, Passing passing) {
  if (passing == Passing::captured) return jit([=](const Tensor& x) { return matmul(matrix, x); });
  return [=, site = jit([](const SparseTensor& w, const Tensor& x) { return matmul(w, x); })](
             const Tensor& x) { return site(matrix, x); };
}

class PlainCsr final : public Solver {
 public:
  PlainCsr(const SparseProblem& problem, Passing passing, DeviceId device)
      : product_(product_with(matrix_of(problem.matrices.front()), passing)),
        input_(tensor(problem.input, {problem.matrices.front().width, problem.batch}).to(device)),
        device_(device) {}

  void run() override {
    result_ = {};
    result_ = product_(input_);
    synchronize(device_);
  }

  std::vector<float> answer() const override { return result_.to_vector<float>(); }

 private:
  std::function<Tensor(const Tensor&)> product_;
  Tensor input_, result_;
  DeviceId device_;
};

Case block_product(std::int32_t size, std::int64_t batch, DeviceId device, const SparsePeer& peer) {
  const auto make = [=] {
    std::mt19937 random;
    const SparseTensor matrix = random_blocks(size, random);
    SparseProblem problem{.matrices = {arrays_of(matrix)},
                          .batch = batch,
                          .input = random_values(size * batch, random)};
    Workload workload{.function = [product = product_with(matrix, Passing::argument)](
                                      const io::NamedTensors& in) { return product(in.at("x")); },
                      .arguments = {{"x", tensor(problem.input, {size, batch})}},
                      .work = {Unit::edges, problem.nominal_edges()}};
    return std::pair(std::move(problem), std::move(workload));
  };
  const auto plain = [=](const char* name, Passing passing) {
    return SparsePeer{name, "topos itself", [=](const SparseProblem& problem) {
                        return std::make_unique<PlainCsr>(problem, passing, device);
                      }};
  };
  return make_case(fmt::format("blocks:{}/batch:{}", size, batch), make,
                   std::vector{plain("plain_csr", Passing::argument),
                               plain("packed_csr", Passing::captured), peer});
}

}  // namespace

std::vector<Case> block_products(bool smoke, DeviceId device, const SparsePeer& peer) {
  if (smoke) return {block_product(128, 24, device, peer)};
  std::vector<Case> cases;
  for (const std::int64_t batch : {1, 64, 256})
    cases.push_back(block_product(4096, batch, device, peer));
  return cases;
}

}  // namespace topos::bench
