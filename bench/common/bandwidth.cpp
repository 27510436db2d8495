#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "bench/common/random.hpp"
#include "topos/topos.hpp"

namespace topos::bench {
namespace {

/// Its work is one read of `x` and one write of the result.
Case bandwidth_case(const char* name, const Shape& shape, Tensor (*kernel)(const Tensor&),
                    double written_share, const std::vector<CopyPeer>& peers = {}) {
  const auto make = [=] {
    std::mt19937 random;
    std::vector<float> values = random_values(shape.elements(), random);
    const auto bytes = static_cast<double>(values.size() * sizeof(float)) * (1 + written_share);
    Workload workload{
        .function = jit([kernel](const io::NamedTensors& in) { return kernel(in.at("x")); }),
        .arguments = {{"x", tensor<float>(values, shape)}},
        .work = {Unit::bytes, static_cast<std::int64_t>(bytes)}};
    return std::pair(std::move(values), std::move(workload));
  };
  return make_case(fmt::format("bandwidth:{}", name), make, peers);
}

}  // namespace

std::vector<Case> memory_bound_kernels(bool smoke, const CopyPeer& copy) {
  // 512 MiB: far more than a cache holds, and long enough to hide a launch.
  const Shape matrix = smoke ? Shape{32, 64} : Shape{16'384, 8192};
  const Shape images = smoke ? Shape{2, 4, 8, 8} : Shape{128, 64, 128, 128};
  return {
      bandwidth_case("copy", matrix, [](const Tensor& x) { return x * 1; }, 1, {copy}),
      bandwidth_case(
          "transpose", matrix, [](const Tensor& x) { return transpose(x); }, 1),
      bandwidth_case(
          "row_sums", matrix, [](const Tensor& x) { return sum(x, {1}); }, 0),
      bandwidth_case(
          "column_sums", matrix, [](const Tensor& x) { return sum(x, {0}); }, 0),
      bandwidth_case(
          "variance", images, [](const Tensor& x) { return variance(x, {0, 2, 3}); }, 0),
      bandwidth_case(
          "max_pool", images, [](const Tensor& x) { return max_pool(x, {2, 2}); }, 0.25),
  };
}

}  // namespace topos::bench
