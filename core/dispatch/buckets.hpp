#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "core/tensor/form.hpp"

namespace topos::detail {

/// A sparse argument is traced as if its number of entries were the next power of two.
inline std::vector<Form> bucketed(std::vector<Form> forms) {
  constexpr std::uint64_t kSmallestBucket = 64;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    if (!forms[i].is_pattern() || forms[i].is_sharded()) continue;
    forms[i].capacity = std::bit_ceil(std::max<std::uint64_t>(*forms[i].capacity, kSmallestBucket));
    forms[i + 1].shape = {*forms[i].capacity};
  }
  return forms;
}

}  // namespace topos::detail
