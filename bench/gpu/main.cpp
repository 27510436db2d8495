#include "bench/common/harness.hpp"
#include "bench/gpu/vendor.hpp"

namespace topos::bench {
namespace {

#ifdef TOPOS_BENCH_HIP
constexpr DeviceKind kVendor = DeviceKind::hip;
#else
constexpr DeviceKind kVendor = DeviceKind::cuda;
#endif

std::vector<Case> networks(const Options& options, const SparsePeer& peer) {
  if (options.smoke) {
    return {generated_network("random:256x4", 80, {peer}),
            generated_network("radixnet:1024x2", 16, {peer})};
  }
  std::vector<Case> all{generated_network("random:1024x30", 2048, {peer}),
                        generated_network("random:1024x30", 60'000, {peer}),
                        generated_network("radixnet:1024x120", 60'000, {peer})};
  if (options.data) {
    all.push_back(challenge_network(*options.data, {peer}));
  }
  return all;
}

std::vector<Case> cases(const Options& options) {
  const SparsePeer peer = vendor_peer(options.device.index());
  std::vector<Case> all = networks(options, peer);
  all.front().python_family = kSparseNetworkFamily;
  for (Case& product : products(options.smoke, peer)) {
    all.push_back(std::move(product));
  }
  return all;
}

}  // namespace
}  // namespace topos::bench

int main(int argc, char** argv) {
  return topos::bench::run_benchmarks(argc, argv, topos::bench::kVendor, topos::bench::cases);
}
