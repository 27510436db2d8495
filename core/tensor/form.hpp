#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "topos/api.hpp"
#include "topos/dtype.hpp"
#include "topos/placement.hpp"
#include "topos/shape.hpp"

namespace topos::detail {

/// The lengths of each block of a block CSR pattern.
struct BlockSides {
  std::int32_t rows, columns;

  std::int64_t entries() const { return std::int64_t{rows} * columns; }

  bool operator==(const BlockSides&) const = default;
};

/// All that a program knows of a value.
struct Form {
  DType dtype = DType::f32;
  Shape shape;
  /// Empty while the value is uncommitted.
  std::optional<Placement> placement;
  /// Set for a sparse pattern: the most entries that it has, and the length of its values.
  std::optional<std::int64_t> capacity;
  /// Set for a pattern that is made of blocks.
  std::optional<BlockSides> block;

  bool is_pattern() const { return capacity.has_value(); }
  /// True if it lies on a set of devices, or in another process.
  bool is_sharded() const { return placement && !placement->is_one_device(); }
  /// The size of a dense value's buffer.
  std::size_t bytes() const { return shape.elements() * size_of(dtype); }

  bool operator==(const Form&) const = default;
};

/// For example "f32[2, 3]", "csr[4, 4; 16]" or "csr[4, 4; 16 in 2 x 2]".
TOPOS_API std::string to_string(const Form& form);

}  // namespace topos::detail
