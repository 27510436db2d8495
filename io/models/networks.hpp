#pragma once

// The sources of sparse networks, and of inputs that suit them.

#include <bit>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "io/models/random.hpp"
#include "topos/model.hpp"

namespace topos::io {

/// In both generated networks, as in the challenge's, each neuron has this many inputs.
inline constexpr std::int32_t kFanIn = 32;
inline constexpr float kGeneratedCap = 32;

/// Fills one record of a generated input.
using DrawRecord = void (*)(Random& random, std::span<float> record);

/// An f32 matrix whose rows `draw` fills, each from its own stream.
Tensor generate_records(const Shape& shape, std::uint64_t seed, DrawRecord draw);

/// Floating values between -1 and 1, or integers from 0 up to `bound`.
Tensor generate_input(DType dtype, const Shape& shape, Random random, std::int32_t bound = 2);

/// Values between 0 and 1.
void draw_uniform(Random& random, std::span<float> record);

/// How many of a model's `available` layers the options ask for.
std::int64_t layers_wanted(const std::filesystem::path& source, std::int64_t available,
                           const ModelOptions& options);

std::vector<SparseTensor> load_layers(const std::filesystem::path& folder,
                                      const ModelOptions& options);

// A generated network is the start of every deeper one of its width.

/// Takes `draw_uniform`'s records. `width` is at least kFanIn.
SparseNetwork random_network(std::int32_t width, std::int64_t depth);

inline constexpr std::int32_t kNarrowestRadixnet = 64;
inline constexpr std::int32_t kWidestRadixnet = 65536;

/// Whether `width` is a power of two between those limits.
constexpr bool is_radixnet_width(std::int64_t width) {
  return width >= kNarrowestRadixnet && width <= kWidestRadixnet &&
         std::has_single_bit(static_cast<std::uint64_t>(width));
}

/// Takes `draw_image`'s records.
SparseNetwork radixnet(std::int32_t width, std::int64_t depth);

/// A black and white scribble, with about the ink of a handwritten digit.
void draw_image(Random& random, std::span<float> record);

}  // namespace topos::io
