#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/program/primitive.hpp"
#include "topos/api.hpp"

namespace topos::detail {

struct Division {
  std::int64_t quotient, remainder;
};

/// For numbers that are not negative. Many processors divide 32 bits three times as fast as 64.
inline Division divided(std::int64_t total, std::int64_t part) {
  if (total < part) return {0, total};
  const std::int64_t quotient =
      total >> 32 == 0 ? static_cast<std::uint32_t>(total) / static_cast<std::uint32_t>(part)
                       : total / part;
  return {quotient, total - quotient * part};
}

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
  static Access of(std::vector<Axis> axes, std::int64_t offset = 0);
  /// Reads position i at index i.
  static Access identity(std::int64_t elements) { return of({{elements, 1}}); }

  bool is_identity() const;
  /// True if every index reads the same position.
  bool is_uniform() const;
  /// True if some position may be read more than once.
  bool repeats() const;
  /// True if no index reads a lower position than the one before it.
  bool ascends() const;

  std::int64_t position(std::int64_t index) const { return position_over(axes, index); }

  /// The positions of the indices from `begin` on.
  void positions(std::int64_t begin, std::span<std::int64_t> out) const {
    for_each_run(begin, std::ssize(out), [&](std::int64_t done, std::int64_t first, Axis run) {
      for (std::int64_t i = 0; i < run.length; ++i) out[done + i] = first + i * run.stride;
    });
  }

  /// Covers `count` indices from `begin` by calling `visit(done, position, run)`: the next
  /// `run.length` indices after the first `done` read from `position` on, `run.stride` apart.
  template <class Visit>
  void for_each_run(std::int64_t begin, std::int64_t count, Visit visit) const {
    if (axes.size() < 2) {
      const std::int64_t stride = axes.empty() ? 0 : axes[0].stride;
      return visit(0, offset + begin * stride, Axis{count, stride});
    }
    // The last three axes are counted off, which saves the divisions.
    const Axis inner = axes.back();
    const Axis rows = axes.end()[-2];
    const Axis planes = axes.size() > 2 ? axes.end()[-3] : Axis{1, 0};
    const std::span above = std::span(axes).first(std::max<std::size_t>(axes.size(), 3) - 3);
    auto [rows_before, column] = divided(begin, inner.length);
    auto [planes_before, row] = divided(rows_before, rows.length);
    auto [block, plane] = divided(planes_before, planes.length);
    std::int64_t start = position_over(above, block) + plane * planes.stride + row * rows.stride;
    for (std::int64_t done = 0;; column = 0) {
      const std::int64_t part = std::min(inner.length - column, count - done);
      visit(done, start + column * inner.stride, Axis{part, inner.stride});
      done += part;
      if (done == count) return;
      start += rows.stride;
      if (++row < rows.length) continue;
      row = 0;
      start += planes.stride - rows.length * rows.stride;
      if (++plane < planes.length) continue;
      plane = 0;
      start = position_over(above, ++block);
    }
  }

  bool operator==(const Access&) const = default;

  std::int64_t position_over(std::span<const Axis> some, std::int64_t index) const {
    std::int64_t sum = offset;
    for (auto axis = some.rbegin(); axis != some.rend(); ++axis) {
      const auto [rest, coordinate] = divided(index, axis->length);
      sum += coordinate * axis->stride;
      index = rest;
    }
    return sum;
  }
};

/// Given `access` to a view, the access to the view's operand, if strides can say it.
std::optional<Access> through_view(const Access& access, const Access& view);
std::optional<Access> through_view(const Access& access, const Shape& shape, const Strides& view);

/// The stride of `access` along each axis of `shape`, the step's own index space, if it has one
/// stride for each. The offset stays `access.offset`.
std::optional<std::vector<std::int64_t>> strides_over(const Access& access, const Shape& shape);

/// An access whose position at index `row * width + column` is the sum of two.
struct SplitAccess {
  Access rows, columns;
};

TOPOS_API std::optional<SplitAccess> split_at(const Access& access, std::int64_t width);

}  // namespace topos::detail
