#pragma once

// Dividing lists of operands, results and tangents by their flags, and joining them again.

#include <span>
#include <vector>

#include "core/ops/rules.hpp"
#include "core/program/program.hpp"
#include "core/tensor/lists.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {

using Tensors = std::vector<Tensor>;
using TensorSpan = std::span<const Tensor>;

/// The items whose flag is set.
template <class T>
std::vector<T> flagged(std::span<const T> items, const Flags& flags) {
  std::vector<T> some;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) some.push_back(items[i]);
  }
  return some;
}

/// The items whose flag is not set.
inline Tensors unflagged(TensorSpan items, const Flags& flags) {
  return flagged(items, map_to_vector(flags, std::logical_not()));
}

/// Undoes `unflagged` and `flagged`.
inline Tensors interleaved(TensorSpan clear, TensorSpan set, const Flags& flags) {
  auto next_clear = clear.begin();
  auto next_set = set.begin();
  return map_to_vector(flags, [&](bool flag) { return flag ? *next_set++ : *next_clear++; });
}

/// Undoes `flagged`, with zeros for the rest.
template <class T>
std::vector<Tangent> among_zeros(std::span<const T> some, const Flags& flags) {
  std::vector<Tangent> all(flags.size());
  auto next = some.begin();
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) all[i] = *next++;
  }
  return all;
}

/// Which tangents are not known to be zero.
inline Flags presence(Tangents tangents) {
  return map_to_vector(tangents, std::not_fn(&Tangent::is_zero));
}

/// The values of those.
inline Tensors present_values(Tangents tangents) {
  Tensors values;
  for (const Tangent& tangent : tangents) {
    if (!tangent.is_zero()) values.push_back(tangent.value());
  }
  return values;
}

/// The tangents of `like` as tensors. A sparse pattern stands for itself.
inline Tensors or_zeros(Tangents tangents, TensorSpan like) {
  return tabulate(like.size(), [&](std::size_t i) {
    const Form& form = form_of(like[i]);
    return form.is_pattern() ? like[i] : tangents[i].or_zeros(form);
  });
}

inline std::vector<Tangent> added(Tangents first, Tangents second) {
  return tabulate(first.size(), [&](std::size_t i) { return first[i] + second[i]; });
}

}  // namespace topos::detail
