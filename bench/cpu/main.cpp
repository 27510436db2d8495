#include "bench/common/harness.hpp"
#include "bench/cpu/peers.hpp"

namespace topos::bench {
namespace {

void append(std::vector<Case>& all, const std::vector<Case>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

std::vector<Case> sparse_cases(const Options& options) {
  const std::vector eigen{eigen_peer(), eigen_blocked_peer()};
  std::vector<Case> all{options.smoke ? generated_network("random:256x4", 80, eigen)
                                      : generated_network("random:1024x30", 2048, eigen)};
  all.front().python_family = kSparseNetworkFamily;
  all.push_back(tenfold(all.front(), options.smoke
                                         ? generated_network("random:256x4", 800, {})
                                         : generated_network("random:1024x30", 20'480, {})));
  if (!options.smoke) {
    all.push_back(generated_network("random:4096x30", 512, eigen));
    all.push_back(generated_network("random:16384x30", 128, eigen));
  }
  if (options.data) {
    all.push_back(challenge_network(*options.data, {graphblas_peer()}));
    append(all, real_products(*options.data, eigen_peer()));
  }
  append(all, products(options.smoke, eigen_peer()));
  append(all, block_products(options.smoke, options.device, eigen_peer()));
  return all;
}

std::vector<Case> dense_cases(const Options& options) {
  const std::vector openblas{openblas_peer()};
  if (options.smoke) {
    return {dense_product({48, 80, 56}, openblas), batch_norm_pool({4, 6, 8, 10}, {})};
  }
  const Case square = dense_product({1024, 1024, 1024}, openblas);
  const Case chain = batch_norm_pool({64, 64, 56, 56}, {});
  return {square,
          tenfold(square, dense_product({10'240, 1024, 1024}, {})),
          dense_product({256, 256, 256}, openblas),
          dense_product({4096, 384, 1536}, openblas),
          dense_product({32, 4096, 4096}, openblas),
          chain,
          tenfold(chain, batch_norm_pool({640, 64, 56, 56}, {}))};
}

std::vector<Case> training_cases(const Options& options) {
  if (options.smoke) {
    return {training_step(4), sparse_layer(256, 8, Records::rows),
            sparse_layer(256, 8, Records::columns), tiny_call()};
  }
  const Case step = training_step(128);
  return {step, tenfold(step, training_step(1280)), sparse_layer(4096, 256, Records::rows),
          sparse_layer(4096, 256, Records::columns), tiny_call()};
}

std::vector<Case> circuit_cases(const Options& options) {
  const std::vector scalar{scalar_layers_peer()};
  if (options.smoke) {
    return {sha256_circuit(4, scalar), life_circuit(6, 40, scalar)};
  }
  return {sha256_circuit(2048, scalar), life_circuit(32, 8192, scalar)};
}

std::vector<Case> cases(const Options& options) {
  std::vector<Case> all = sparse_cases(options);
  append(all, dense_cases(options));
  append(all, training_cases(options));
  append(all, eager_operations());
  append(all, lorenz(options.smoke));
  append(all, circuit_cases(options));
  append(all, padic_products(options.smoke, flint_peer()));
  if (options.models) {
    append(all, pretrained_models(*options.models));
  }
  return all;
}

}  // namespace
}  // namespace topos::bench

int main(int argc, char** argv) {
  return topos::bench::run_benchmarks(argc, argv, topos::DeviceKind::cpu, topos::bench::cases);
}
