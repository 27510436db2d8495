#include "core/domains/cover.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "core/ops/support.hpp"
#include "core/tensor/names.hpp"

namespace topos {
namespace detail {
namespace {

std::atomic<std::uint64_t> covers_made{0};

Tensor index_vector(const std::vector<std::int64_t>& values) {
  return tensor(values, {std::ssize(values)});
}

/// Each of `positions` on the axes so far, followed by each of `next` on an axis of `length`.
std::vector<std::int64_t> with_next_axis(const std::vector<std::int64_t>& positions,
                                         std::int64_t length,
                                         const std::vector<std::int64_t>& next) {
  std::vector<std::int64_t> all;
  all.reserve(positions.size() * next.size());
  for (const std::int64_t position : positions) {
    for (const std::int64_t step : next) all.push_back(position * length + step);
  }
  return all;
}

}  // namespace

CoverState::CoverState(Shape whole, std::vector<Shape> piece_shapes,
                       const std::vector<std::int64_t>& all)
    : number(++covers_made),
      domain(std::move(whole)),
      shapes(std::move(piece_shapes)),
      indices(index_vector(all)) {
  for (const Shape& shape : shapes) starts.push_back(starts.back() + shape.elements());
  std::vector<std::int64_t> owner(domain.elements(), -1), later, earlier;
  for (std::int64_t slot = 0; slot < std::ssize(all); ++slot) {
    const std::int64_t index = all[slot];
    if (index < 0 || index >= domain.elements()) {
      fail("Cover: piece {} has the index {}, but the domain {} has {} elements", piece_of(slot),
           index, domain, domain.elements());
    }
    if (owner[index] < 0) {
      owner[index] = slot;
    } else {
      later.push_back(slot);
      earlier.push_back(owner[index]);
    }
  }
  if (const auto found = std::ranges::find(owner, -1); found != owner.end())
    gap = found - owner.begin();
  owners = index_vector(owner);
  repeats = index_vector(later);
  originals = index_vector(earlier);
}

std::int64_t CoverState::piece_of(std::int64_t slot) const {
  return std::ranges::upper_bound(starts, slot) - starts.begin() - 1;
}

// The start is a value, so pieces of one shape share a kernel.
Tensor CoverState::part(std::string_view operation, const Tensor& slots, std::int64_t piece) const {
  if (piece < 0 || piece >= std::ssize(shapes))
    fail("{}: there is no piece {} in a cover of {}", operation, piece, shapes.size());
  return as_one_operation([&] {
    const Tensor own = reshape(iota(shapes[piece].elements()) + starts[piece], shapes[piece]);
    return pick(slots, own);
  });
}

std::string CoverState::describe(std::int64_t index) const {
  return domain.rank() > 1 ? fmt::format("index {} (at {})", index, position_text(domain, index))
                           : fmt::format("index {}", index);
}

}  // namespace detail

using namespace detail;

Cover::Cover(const Shape& domain, const std::vector<std::vector<std::int64_t>>& pieces) {
  std::vector<Shape> shapes;
  std::vector<std::int64_t> all;
  for (const std::vector<std::int64_t>& piece : pieces) {
    shapes.push_back({std::ssize(piece)});
    all.insert(all.end(), piece.begin(), piece.end());
  }
  state_ = std::make_shared<const CoverState>(domain, std::move(shapes), all);
}

Cover Cover::tiles(const Shape& domain, const Shape& tile, const Shape& overlap) {
  if (tile.rank() != domain.rank() || overlap.rank() != domain.rank() ||
      !std::ranges::equal(overlap, tile, std::less{})) {
    fail(
        "Cover::tiles: the tile is {} and the overlap {}; expected {} lengths in each, with the "
        "overlap's the lesser",
        tile, overlap, domain.rank());
  }
  std::vector<std::int64_t> corners{0}, inside{0}, lengths;
  for (int axis = 0; axis < domain.rank(); ++axis) {
    const std::int64_t length = lengths.emplace_back(std::min(tile[axis], domain[axis]));
    const std::int64_t last = domain[axis] - length;
    std::vector<std::int64_t> firsts, steps(length);
    for (std::int64_t first = 0; first < last; first += length - overlap[axis])
      firsts.push_back(first);
    firsts.push_back(last);
    std::iota(steps.begin(), steps.end(), 0);
    corners = with_next_axis(corners, domain[axis], firsts);
    inside = with_next_axis(inside, domain[axis], steps);
  }
  return Cover(std::make_shared<const CoverState>(
      domain, std::vector<Shape>(corners.size(), lengths), with_next_axis(corners, 1, inside)));
}

const Shape& Cover::domain() const { return state_->domain; }

std::int64_t Cover::pieces() const { return std::ssize(state_->shapes); }

Tensor Cover::indices(std::int64_t piece) const {
  return state_->part("indices", state_->indices, piece);
}

}  // namespace topos
