#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "topos/device.hpp"
#include "topos/dtype.hpp"
#include "topos/shape.hpp"

namespace topos::detail {

/// All that a program knows of a value.
struct Form {
  DType dtype = DType::f32;
  Shape shape;
  /// Empty while the value is uncommitted.
  std::optional<Placement> placement;
  /// Set for a sparse pattern: the most entries that it has, and the length of its values.
  std::optional<std::int64_t> capacity;

  bool is_pattern() const { return capacity.has_value(); }
  /// The size of a dense value's buffer.
  std::size_t bytes() const { return shape.elements() * size_of(dtype); }

  bool operator==(const Form&) const = default;
};

/// For example "f32[2, 3]" or "csr[4, 4; 16]".
std::string to_string(const Form& form);

}  // namespace topos::detail
