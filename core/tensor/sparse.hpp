#pragma once

// How operations make sparse matrices, and reach their patterns.

#include <string_view>

#include "core/tensor/state.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// The leaf of a SparseTensor that stands for `pattern`.
TOPOS_API Tensor pattern_tensor(PatternRef pattern);

/// `values` has one element for each entry.
inline SparseTensor sparse_of(PatternRef pattern, Tensor values) {
  return Handles::sparse(pattern_tensor(std::move(pattern)), std::move(values));
}

// These throw InputError.

/// The pattern, unless it is a traced argument.
TOPOS_API const PatternRef& known_pattern(std::string_view operation, const SparseTensor& matrix);

/// A user's arrays as a pattern of `shape`, whose sides have been checked.
TOPOS_API PatternRef checked_pattern(std::string_view operation, std::vector<std::int64_t> offsets,
                                     std::vector<std::int32_t> columns, const Shape& shape);

TOPOS_API void check_sparse_sides(std::string_view operation, const Shape& shape);
void check_one_value_a_column(const Tensor& values, std::int64_t entries);

}  // namespace topos::detail
