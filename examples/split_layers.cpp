// One function on two devices: first with the batch split, then with the weights split.

#include <cstdlib>
#include <iostream>

#include <topos/topos.hpp>

namespace tp = topos;
using tp::Tensor;

int main() {
  const Tensor x = tp::tensor<float>({1, 2, 3, 4}, {2, 2});
  const Tensor first = tp::tensor<float>({1, 0, -1, 2, 0, 1, 1, -3}, {2, 4});
  const Tensor second = tp::tensor<float>({1, 2, 3, 4}, {4, 1});
  const auto network = tp::jit([](const Tensor& in, const Tensor& a, const Tensor& b) {
    return tp::matmul(tp::relu(tp::matmul(in, a)), b);
  });

  // clang-format off
  tp::DeviceSet devices{"cpu:0", "cpu:1"};
  Tensor sharded = x.to(tp::Placement::split(devices, 0));
  Tensor copies = x.to(tp::Placement::replicated(devices));
  // clang-format on
  const Tensor by_batch = network(sharded, first, second);

  const Tensor columns = first.to(tp::Placement::split(devices, 1));
  const Tensor rows = second.to(tp::Placement::split(devices, 0));
  const Tensor by_weights = network(copies, columns, rows);

  std::cout << network.plan(copies, columns, rows) << '\n';
  for (const Tensor& y : {by_batch, by_weights})
    std::cout << "on " << to_string(y.placement()) << ": " << y << '\n';
  // The hidden rows are [1, 2, 1, 0] and [3, 4, 1, 0].
  const std::vector<float> expected{8, 14};
  const bool agree =
      by_batch.to_vector<float>() == expected && by_weights.to_vector<float>() == expected;
  return agree ? EXIT_SUCCESS : EXIT_FAILURE;
}
