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
  if (options.data) {
    all.push_back(challenge_network(*options.data, {graphblas_peer()}));
  }
  append(all, products(options.smoke, eigen_peer()));
  return all;
}

std::vector<Case> dense_cases(const Options& options) {
  const std::vector openblas{openblas_peer()};
  if (options.smoke) {
    return {dense_product({48, 80, 56}, openblas), batch_norm_pool({4, 6, 8, 10}, {})};
  }
  return {dense_product({1024, 1024, 1024}, openblas), dense_product({256, 256, 256}, openblas),
          dense_product({4096, 384, 1536}, openblas), dense_product({32, 4096, 4096}, openblas),
          batch_norm_pool({64, 64, 56, 56}, {})};
}

std::vector<Case> training_cases(const Options& options) {
  if (options.smoke) {
    return {training_step(4), sparse_layer(256, 8), tiny_call()};
  }
  return {training_step(128), sparse_layer(4096, 256), tiny_call()};
}

std::vector<Case> cases(const Options& options) {
  std::vector<Case> all = sparse_cases(options);
  append(all, dense_cases(options));
  append(all, training_cases(options));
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
