#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "bench/common/random.hpp"
#include "topos/topos.hpp"

namespace topos::bench {

Case dense_product(MatmulShape shape, const std::vector<MatmulPeer>& peers) {
  const auto make = [shape] {
    const Shape left{shape.rows, shape.inner};
    const Shape right{shape.inner, shape.columns};
    std::mt19937 random;
    MatmulProblem problem{shape, random_values(left.elements(), random),
                          random_values(right.elements(), random)};
    Workload workload{.function = jit([](const io::NamedTensors& factors) {
                        return matmul(factors.at("left"), factors.at("right"));
                      }),
                      .arguments = {{"left", tensor<float>(problem.left, left)},
                                    {"right", tensor<float>(problem.right, right)}},
                      .work = {Unit::flops, 2 * left.elements() * shape.columns}};
    return std::pair(std::move(problem), std::move(workload));
  };
  Case made = make_case(fmt::format("matmul:{}x{}x{}", shape.rows, shape.inner, shape.columns),
                        make, peers);
  made.python_family = "matmul";
  return made;
}

Case batch_norm_pool(ImageShape shape, const std::vector<BatchNormPoolPeer>& peers) {
  const auto chain = [](const io::NamedTensors& in) {
    const BatchNormTraining normal = batch_norm_training(
        in.at("x"), in.at("scale"), in.at("shift"), {.epsilon = BatchNormPoolProblem::kEpsilon});
    return max_pool(relu(normal.output), {2, 2});
  };
  const auto make = [shape, chain] {
    const Shape images{shape.batch, shape.channels, shape.height, shape.width};
    std::mt19937 random;
    BatchNormPoolProblem problem{shape, random_values(images.elements(), random),
                                 random_values(shape.channels, random),
                                 random_values(shape.channels, random)};
    // The least traffic of a batch that no cache holds: two reads, and a quarter's write.
    const std::int64_t bytes = images.elements() * std::int64_t{sizeof(float)};
    Workload workload{.function = jit(chain),
                      .arguments = {{"x", tensor<float>(problem.x, images)},
                                    {"scale", tensor<float>(problem.scale, {shape.channels})},
                                    {"shift", tensor<float>(problem.shift, {shape.channels})}},
                      .work = {Unit::bytes, 2 * bytes + bytes / 4},
                      .constants = {{"epsilon", scalar(BatchNormPoolProblem::kEpsilon)}}};
    return std::pair(std::move(problem), std::move(workload));
  };
  Case made = make_case(fmt::format("batch_norm_pool:{}x{}x{}x{}", shape.batch, shape.channels,
                                    shape.height, shape.width),
                        make, peers);
  made.python_family = "batch_norm_pool";
  return made;
}

}  // namespace topos::bench
