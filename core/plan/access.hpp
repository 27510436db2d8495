#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/program/primitive.hpp"

namespace topos::detail {

/// Maps a step's flat index to a position in a value. The index is read as row-major coordinates
/// over `axes`, and the position is `offset` plus each coordinate times its stride.
///
/// It is kept in its simplest form: no axis has length 1, and no two neighbours could merge.
struct Access {
  struct Axis {
    std::int64_t length;
    /// In elements. 0 repeats an element; it may be negative.
    std::int64_t stride;

    bool operator==(const Axis&) const = default;
  };

  std::vector<Axis> axes;
  std::int64_t offset = 0;

  /// Simplifies `axes`.
  static Access of(const std::vector<Axis>& axes, std::int64_t offset = 0);
  /// Reads position i at index i.
  static Access identity(std::int64_t elements) { return of({{elements, 1}}); }

  bool is_identity() const;
  /// True if every index reads the same position.
  bool is_uniform() const;
  /// True if an axis reads one position more than once.
  bool repeats() const;
  std::int64_t position(std::int64_t index) const;

  bool operator==(const Access&) const = default;
};

/// Given `access` to a view of `shape`, the access to the view's operand, if strides can say it.
std::optional<Access> through_view(const Access& access, const Shape& shape, const Strides& view);

/// The stride of `access` along each axis of `shape`, the step's own index space, if it has one
/// stride for each. The offset stays `access.offset`.
std::optional<std::vector<std::int64_t>> strides_over(const Access& access, const Shape& shape);

}  // namespace topos::detail
