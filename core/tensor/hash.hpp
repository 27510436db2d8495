#pragma once

// Hashes that are the same for the same bytes, in every process.

#include <cstdint>
#include <ranges>
#include <span>
#include <string_view>

#include "core/tensor/pattern.hpp"
#include "topos/tensor.hpp"

namespace topos::detail {

template <std::ranges::contiguous_range Numbers>
std::string_view bytes_in(const Numbers& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), std::span(numbers).size_bytes()};
}

std::uint64_t hash_of(std::string_view bytes);
std::uint64_t chained(std::uint64_t first, std::uint64_t second);

// These two read their operand only the first time that they are asked.

/// Of its offsets and columns, or those of its blocks.
std::uint64_t hash_of_pattern(const Pattern& pattern);
/// Of what this process holds of a tensor or a pattern that is not traced.
std::uint64_t hash_of_content(const Tensor& tensor);

}  // namespace topos::detail
