#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "topos/api.hpp"
#include "topos/placement.hpp"

namespace topos {

/// How a value's elements lie in memory.
enum class Layout : std::uint8_t {
  /// One element, and no axis.
  scalar,
  /// In row-major order. For a sparse tensor, CSR.
  contiguous,
  /// A signed distance apart along each axis, in memory that another tensor may share.
  strided,
  /// Tile by tile. For a sparse tensor, block CSR.
  blocked,
  /// Piece by piece of a cover.
  cover_indexed,
  /// Each p-adic number as several words.
  padic_limb_array,
  /// Each p-adic number with its known precision.
  padic_ball,
  /// Nowhere: the value has no elements.
  symbolic,
};

/// What stands behind a value.
class TOPOS_API Representation {
 public:
  enum class Kind : std::uint8_t {
    dense_tensor,
    sparse_tensor,
    /// A variable of an open trace.
    lazy_expression,
    /// A dtype and a shape, with no data.
    symbolic,
    cover_indexed_section,
    /// One p-adic number, on the host.
    padic_scalar,
  };

  /// A value that lies on no device.
  explicit Representation(Kind kind)
      : kind_(kind), layout_(kind == Kind::padic_scalar ? Layout::scalar : Layout::symbolic) {}
  /// Data on a device.
  Representation(Kind kind, Layout layout, Placement placement,
                 std::vector<std::int64_t> parameters = {})
      : kind_(kind),
        layout_(layout),
        placement_(std::move(placement)),
        parameters_(std::move(parameters)) {}

  Kind kind() const { return kind_; }
  Layout layout() const { return layout_; }
  /// The strides of a strided layout, in elements, or the lengths of a blocked layout's tile.
  const std::vector<std::int64_t>& parameters() const { return parameters_; }

  /// Stable text, such as "dense_tensor:strided:[1, 3]:cpu", "sparse_tensor:contiguous:cuda:0" or
  /// "symbolic".
  std::string id() const;

 private:
  Kind kind_;
  Layout layout_;
  std::optional<Placement> placement_;
  std::vector<std::int64_t> parameters_;
};

}  // namespace topos
