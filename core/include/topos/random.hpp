#pragma once

// Random numbers that are a function of a key, and so the same on every device. A key is a u64
// scalar. Use each once: `split` it for more.

#include <cstdint>
#include <vector>

#include "topos/api.hpp"
#include "topos/tensor.hpp"

namespace topos::random {

/// The first key of a program. Equal seeds give equal keys.
TOPOS_API Tensor key(std::uint64_t seed);

/// Keys that are independent of each other, and of what `key` itself gives.
TOPOS_API std::vector<Tensor> split(const Tensor& key, std::int64_t count = 2);

/// u64 values: Threefry-2x32 with 20 rounds, of each element's row-major position.
TOPOS_API Tensor bits(const Tensor& key, const Shape& shape);

/// From 0 up to but not including 1, in even steps as fine as the dtype has just below 1.
TOPOS_API Tensor uniform(const Tensor& key, const Shape& shape, DType dtype = DType::f32);

/// With mean 0 and variance 1.
TOPOS_API Tensor normal(const Tensor& key, const Shape& shape, DType dtype = DType::f32);

}  // namespace topos::random
