// A sparse matrix is sharded by rows. Its values are split where the rows' entries do.

#include <algorithm>

#include "core/tensor/fail.hpp"
#include "core/tensor/sharding.hpp"
#include "core/tensor/sparse.hpp"
#include "core/transport/transport.hpp"

namespace topos {

using namespace detail;

namespace {

/// The row boundaries that come nearest to giving each shard as many entries.
std::vector<std::int64_t> balanced_bounds(const std::vector<std::int64_t>& offsets,
                                          std::size_t shards) {
  if (offsets.back() == 0) return even_bounds(std::ssize(offsets) - 1, shards);
  std::vector<std::int64_t> bounds;
  for (const std::int64_t entries : even_bounds(offsets.back(), shards)) {
    auto row = std::ranges::lower_bound(offsets, entries);
    if (row != offsets.begin() && entries - row[-1] < *row - entries) --row;
    bounds.push_back(std::max(row - offsets.begin(), bounds.empty() ? 0 : bounds.back()));
  }
  bounds.back() = std::ssize(offsets) - 1;
  return bounds;
}

PatternRef some_rows(const Pattern& pattern, Interval rows) {
  const auto first = pattern.offsets().begin() + rows.begin;
  std::vector<std::int64_t> offsets(first, first + rows.length() + 1);
  std::vector<std::int32_t> columns(pattern.columns().begin() + offsets.front(),
                                    pattern.columns().begin() + offsets.back());
  for (std::int64_t& offset : offsets) offset -= *first;
  return std::make_shared<const Pattern>(pattern.width(), std::move(offsets), std::move(columns));
}

}  // namespace

SparseTensor SparseTensor::to(const Placement& placement) const {
  const Sharding given = Sharding::as_given(placement);
  Form form = form_of(pattern_);
  if (given.sharded_axes.empty() && !form.placement)
    return Handles::sparse(pattern_, values_.to(placement));
  if (is_traced(pattern_)) {
    fail(
        "to: the pattern ({}) is an argument of a traced function, so its rows cannot move to {}; "
        "move the matrix outside it",
        form, placement);
  }
  const PatternRef& whole = pattern_of(pattern_);
  if (given.sharded_axes.empty())
    return Handles::sparse(pattern_tensor(whole), values_.to(placement));

  Sharding sharding = Sharding::of(placement, form.shape);
  ShardedAxis& rows = sharding.sharded_axes.front();
  if (sharding.sharded_axes.size() > 1 || rows.axis != 0 || rows.period() != form.shape[0])
    fail("to: a sparse matrix splits by rows alone, but the placement is {}", placement);
  if (given.sharded_axes.front().bounds.empty())
    rows.bounds = balanced_bounds(whole->offsets(), sharding.shard_count(rows));
  rows.entries.clear();
  for (const std::int64_t row : rows.bounds) rows.entries.push_back(whole->offsets()[row]);

  Shards shards{std::vector<Tensor>(sharding.devices().size()), whole};
  for (std::size_t i = 0; i < shards.parts.size(); ++i) {
    if (is_local(sharding.devices()[i]))
      shards.parts[i] = pattern_tensor(some_rows(*whole, sharding.interval(rows, i)));
  }
  form.placement = sharding.placement(form.shape);
  const Sharding by_entries{sharding.mesh, {rows.by_entries()}};
  return Handles::sparse(Handles::make(std::move(form), std::move(shards)),
                         values_.to(by_entries.placement(values_.shape())));
}

}  // namespace topos
