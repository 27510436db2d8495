#pragma once

// Data on overlapping pieces of a domain, such as tiles with halos or the subdomains of a mesh. The
// operations are composed from `take`, so they run on every device and have derivatives.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "topos/api.hpp"
#include "topos/tree.hpp"

namespace topos {

namespace detail {
struct CoverState;
}  // namespace detail

/// Pieces of a domain, each a list of its *indices*: positions in row-major order. Pieces may
/// overlap, be empty or leave gaps. Copies are the same cover.
class TOPOS_API Cover {
 public:
  /// Each piece is a vector. Throws InputError, with the piece, for an index outside the domain.
  Cover(const Shape& domain, const std::vector<std::vector<std::int64_t>>& pieces);

  /// Pieces of the shape `tile`, in row-major order. Along each axis, neighbours share `overlap`
  /// positions, or more where the last is moved back to end with the domain. A tile that is longer
  /// than the domain is cropped to it. Throws InputError unless each overlap is less than its tile.
  static Cover tiles(const Shape& domain, const Shape& tile, const Shape& overlap);

  const Shape& domain() const;
  /// How many there are.
  std::int64_t pieces() const;
  /// An i64 tensor of the piece's shape.
  Tensor indices(std::int64_t piece) const;

 private:
  friend detail::CoverState;

  explicit Cover(std::shared_ptr<const detail::CoverState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::CoverState> state_;
};

/// A value at each index of each piece of a cover. A value may have axes of its own, such as a
/// pixel's channels, which follow those of the piece. It is a tree, and a jitted function is traced
/// for each cover.
class TOPOS_API Section {
 public:
  /// One tensor for each piece. Throws InputError for a cover with none.
  Section(const Cover& cover, const std::vector<Tensor>& pieces);
  /// The inverse of `stacked`.
  Section(const Cover& cover, const Tensor& stacked);

  const Cover& cover() const { return cover_; }
  Representation representation() const;
  Section to(const Placement& placement) const;

  /// The values of one piece, in its shape.
  Tensor piece(std::int64_t number) const;
  /// The pieces along a new first axis, as `vmap` and `scan` take them. Throws InputError unless
  /// they have one shape.
  Tensor stacked() const;

  template <class Self, class Visitor>
  static void topos_walk(Self& self, Visitor& visitor) {
    visitor.varies(self.cover_name());
    if constexpr (requires { visitor.lies_over(self.cover_); }) visitor.lies_over(self.cover_);
    detail::walk_child(self.values_, {detail::Branch::Kind::field, 0, "values"}, visitor);
  }

 private:
  friend detail::CoverState;

  explicit Section(Cover cover) : cover_(std::move(cover)) {}

  std::string cover_name() const;

  Cover cover_;
  /// The pieces' values end to end, along the first axis.
  Tensor values_;
};

// Some C headers make this name a macro, which must not break a program that never calls it.
#pragma push_macro("restrict")
#undef restrict
/// Each piece's part of `whole`, whose first axes are the domain.
TOPOS_API Section restrict(const Tensor& whole, const Cover& cover);
#pragma pop_macro("restrict")

struct Disagreement {
  /// The first piece that holds the index, and the first that differs from it.
  std::int64_t earlier_piece, piece;
  std::int64_t index;

  bool operator==(const Disagreement&) const = default;
};

/// True if there is no disagreement.
struct Compatibility {
  std::optional<Disagreement> disagreement;

  explicit operator bool() const { return !disagreement; }
};

/// Whether the pieces have the same bits wherever they overlap; any NaN equals any other. Otherwise
/// it names the first index of the first piece that differs from an earlier one. It reads its
/// answer from the device, so it cannot be traced.
TOPOS_API Compatibility compatible(const Section& section);

/// The tensor that restricts to `section`. A gap in the cover is an InputError, and a disagreement
/// a RequireError. Each names the index and the pieces, but under a trace a disagreement names only
/// the index. Derivatives follow the first piece that holds an index.
TOPOS_API Tensor glue(const Section& section);

}  // namespace topos
