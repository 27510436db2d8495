#include "bench/common/harness.hpp"
#include "bench/cpu/peers.hpp"

namespace topos::bench {
namespace {

std::vector<Case> cases(const Options& options) {
  const std::vector<Peer> eigen{eigen_peer(), eigen_blocked_peer()};
  std::vector<Case> all{options.smoke ? generated_network("random:256x4", 80, eigen)
                                      : generated_network("random:1024x30", 2048, eigen)};
  all.front().exported = true;
  if (options.data) {
    all.push_back(challenge_network(*options.data, {graphblas_peer()}));
  }
  for (Case& product : products(options.smoke, eigen_peer())) {
    all.push_back(std::move(product));
  }
  return all;
}

}  // namespace
}  // namespace topos::bench

int main(int argc, char** argv) {
  return topos::bench::run_benchmarks(argc, argv, topos::DeviceKind::cpu, topos::bench::cases);
}
