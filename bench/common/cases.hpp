#pragma once

// The cases that the CPU's and the GPUs' programs share.

#include <cstdint>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "bench/common/problems.hpp"
#include "bench/common/workload.hpp"

namespace topos::bench {

/// `random:WIDTHxDEPTH` or `radixnet:WIDTHxDEPTH`, with its generated input. The Python peers take
/// it if its `python_family` is set to kSparseNetworkFamily.
Case generated_network(const std::string& model, std::int64_t batch,
                       const std::vector<SparsePeer>& peers);
inline constexpr const char* kSparseNetworkFamily = "sparse_network";

/// The Graph Challenge's layers and images, from `challenge/` in the folder `data`.
Case challenge_network(const std::filesystem::path& data, const std::vector<SparsePeer>& peers);

/// Square sparse matrices with even and very uneven rows, 32 entries long on average, times dense
/// ones of 1 to 60,000 columns. If `smoke`, two tiny ones.
std::vector<Case> products(bool smoke, const SparsePeer& peer);

/// The matrix of those products whose rows are even.
Csr uniform_matrix(std::int32_t size, std::mt19937& random);

/// A dense product. Both factors are arguments, so neither is packed beforehand.
Case dense_product(MatmulShape shape, const std::vector<MatmulPeer>& peers);

Case batch_norm_pool(ImageShape shape, const std::vector<BatchNormPoolPeer>& peers);

/// One step of AdamW on the network of examples/train_fashion.cpp, with random images.
Case training_step(std::int64_t batch);

/// Dense times a `uniform_matrix`, and the gradients of both factors.
Case sparse_layer(std::int32_t width, std::int64_t batch);

/// A jitted function of four elements, whose time is all overhead.
Case tiny_call();

/// The models that scripts/fetch_models.py writes to `folder`. Their peers are all in Python.
std::vector<Case> pretrained_models(const std::filesystem::path& folder);

}  // namespace topos::bench
