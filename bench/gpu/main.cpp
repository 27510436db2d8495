#include "bench/common/harness.hpp"
#include "bench/gpu/dense.hpp"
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
  all.push_back(tenfold(all.front(), generated_network("random:1024x30", 20'480, {})));
  if (options.data) {
    all.push_back(challenge_network(*options.data, {peer}));
  }
  return all;
}

std::vector<Case> dense_cases(const Options& options) {
  std::vector<MatmulPeer> blas;
  std::vector<BatchNormPoolPeer> dnn;
#ifndef TOPOS_BENCH_HIP
  blas = {cublas_peer(options.device.index())};
  dnn = cudnn_peers(options.device.index());
#endif
  if (options.smoke) {
    return {dense_product({48, 80, 56}, blas), batch_norm_pool({4, 6, 8, 10}, dnn)};
  }
  return {dense_product({4096, 4096, 4096}, blas), dense_product({1024, 1024, 1024}, blas),
          dense_product({4096, 384, 1536}, blas), dense_product({32, 4096, 4096}, blas),
          batch_norm_pool({64, 64, 56, 56}, dnn)};
}

std::vector<Case> circuit_cases(const Options& options) {
  const std::vector peers{vendor_circuit_peer(options.device.index())};
  if (options.smoke) {
    return {life_circuit(6, 40, peers)};
  }
  return {sha256_circuit(1024, peers), sha256_circuit(65'536, peers), life_circuit(128, 1, peers),
          life_circuit(32, 65'536, peers)};
}

std::vector<Case> cases(const Options& options) {
  const SparsePeer peer = vendor_peer(options.device.index());
  std::vector<Case> all = networks(options, peer);
  all.front().python_family = kSparseNetworkFamily;
  for (const std::vector<Case>& more :
       {products(options.smoke, peer), block_products(options.smoke, options.device, peer),
        dense_cases(options), circuit_cases(options), lorenz(options.smoke),
        memory_bound_kernels(options.smoke, vendor_copy_peer(options.device.index())),
        options.models ? pretrained_models(*options.models) : std::vector<Case>{}}) {
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

}  // namespace
}  // namespace topos::bench

int main(int argc, char** argv) {
  return topos::bench::run_benchmarks(argc, argv, topos::bench::kVendor, topos::bench::cases);
}
