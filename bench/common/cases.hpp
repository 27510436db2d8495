#pragma once

// The cases that the CPU's and the GPUs' programs share.

#include <cstdint>
#include <filesystem>
#include <optional>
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

/// The SuiteSparse matrices of over 10,000 entries in `matrices/` of the folder `data`, times 1 and
/// 64 columns.
std::vector<Case> real_products(const std::filesystem::path& data, const SparsePeer& peer);

/// A matrix of 16 x 16 blocks in block CSR, times 1 to 256 columns. Its rivals are `peer`, and
/// topos itself on `device` with the same matrix in plain CSR.
std::vector<Case> block_products(bool smoke, DeviceId device, const SparsePeer& peer);

SparseTensor matrix_of(const Csr& arrays);
Csr arrays_of(const SparseTensor& matrix);

/// The matrix of `products` whose rows are even.
Csr uniform_matrix(std::int32_t size, std::mt19937& random);

/// A dense product. Both factors are arguments, so neither is packed beforehand.
Case dense_product(MatmulShape shape, const std::vector<MatmulPeer>& peers);

Case batch_norm_pool(ImageShape shape, const std::vector<BatchNormPoolPeer>& peers);

/// One step of AdamW on the network of examples/train_fashion.cpp, with random images.
Case training_step(std::int64_t batch);

/// Where a dense factor has its records. Sparse kernels, PyTorch's too, work on columns.
enum class Records : std::uint8_t { rows, columns };

/// Dense times a `uniform_matrix`, and the gradients of both factors.
Case sparse_layer(std::int32_t width, std::int64_t batch, Records layout);

/// A jitted function of four elements, whose time is all overhead.
Case tiny_call();

/// One operation each, outside `jit`, on an 8 x 8 matrix.
std::vector<Case> eager_operations();

/// Runge-Kutta steps of a Lorenz system from many starts, and the gradient in the starts. Each is
/// also timed to its first result, with a new site for every call.
std::vector<Case> lorenz(bool smoke);

/// The circuits of examples/support, on random records.
Case sha256_circuit(std::int64_t batch, const std::vector<CircuitPeer>& peers);
Case life_circuit(int side, std::int64_t batch, const std::vector<CircuitPeer>& peers);
CircuitPeer scalar_layers_peer();

/// p-adic products beside `peer`, and one that skips tiles beside topos's own `matmul`.
std::vector<Case> padic_products(bool smoke, const PadicPeer& peer);

/// Kernels that memory bounds. The rate of `copy`, a peer of the first, is their yardstick.
std::vector<Case> memory_bound_kernels(bool smoke, const CopyPeer& copy);

/// The models that scripts/fetch_models.py writes to `folder`. Their peers are all in Python.
std::vector<Case> pretrained_models(const std::filesystem::path& folder);

}  // namespace topos::bench
