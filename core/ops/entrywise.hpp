#pragma once

// In a trace, a sparse matrix's values are as long as its pattern's capacity, so that one plan
// serves many counts of entries. What follows the entries is padding, and may hold anything.
// Products do not read it. All other work on the values goes through these, and so never sees it.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/tensor/function_ref.hpp"
#include "core/tensor/state.hpp"

namespace topos::detail {

/// The vector truncated or padded to `length`. In a trace that is a new value even if it has that
/// length already, so that a gradient adds its terms in the same groups with and without padding.
Tensor resized_values(const Tensor& values, std::int64_t length);

/// The values with zeros as their padding.
Tensor with_zero_padding(const Tensor& pattern, const Tensor& values);

/// Calls `function` once, on the exact entries of some values of `pattern`, and gives its results
/// as values of that pattern. The trace is tied to this count of entries, unless the function works
/// element by element and reads no length. Throws InputError if a result has another shape.
std::vector<Tensor> on_entries(std::string_view operation, const Tensor& pattern,
                               std::vector<Tensor> values,
                               FunctionRef<std::vector<Tensor>(std::span<const Tensor>)> function);

}  // namespace topos::detail
