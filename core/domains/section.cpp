#include <algorithm>

#include "core/domains/cover.hpp"
#include "core/ops/support.hpp"

namespace topos {
namespace detail {
namespace {

/// `x` with one axis in place of its first ones, or nothing unless those are `leading`.
std::optional<Tensor> flattened(const Tensor& x, const Shape& leading) {
  const Shape& shape = x.shape();
  if (shape.rank() < leading.rank() || !std::equal(leading.begin(), leading.end(), shape.begin()))
    return std::nullopt;
  return reshape(x, with_first_axis(std::vector(shape.begin() + leading.rank(), shape.end()),
                                    leading.elements()));
}

Shape stacked_shape(std::string_view operation, const CoverState& cover) {
  if (cover.shapes.empty()) fail("{}: the cover has no piece", operation);
  const auto other = std::ranges::adjacent_find(cover.shapes, std::not_equal_to{});
  if (other != cover.shapes.end()) {
    fail("{}: the pieces cannot be stacked, since piece {} is {} but the next is {}", operation,
         other - cover.shapes.begin(), other[0], other[1]);
  }
  return with_first_axis(cover.shapes.front(), std::ssize(cover.shapes));
}

/// The position among the cover's repeats of the first that differs from its original, or their
/// number. There must be some.
Tensor first_difference(const CoverState& cover, const Tensor& values) {
  const auto bits = [&](const Tensor& slots) {
    Tensor x = pick(values, slots);
    if (!is_floating(x.dtype())) return x;
    return bitcast(cast(x, compute_dtype(x.dtype())),
                   x.dtype() == DType::f64 ? DType::u64 : DType::u32);
  };
  const std::int64_t count = cover.repeats.shape()[0];
  const Tensor differs = bits(cover.repeats) != bits(cover.originals);
  const Shape rows{count, differs.shape().elements() / count};
  return min(where(any(reshape(differs, rows), {1}), iota(count), count));
}

/// One element of a table that lies on the host.
std::int64_t entry(const Tensor& table, std::int64_t position) {
  return host_buffer(table)->data<std::int64_t>()[position];
}

[[noreturn]] void fail_gap(const CoverState& cover, std::int64_t gap) {
  const std::vector<std::int64_t> owners = cover.owners.to_vector<std::int64_t>();
  const auto held = std::find_if(owners.begin() + (gap > 0 ? gap - 1 : 0), owners.end(),
                                 [](std::int64_t slot) { return slot >= 0; });
  if (held == owners.end()) fail("glue: no piece holds {}, or any other", cover.describe(gap));
  fail("glue: no piece holds {}; the gap borders on piece {}, which holds {}", cover.describe(gap),
       cover.piece_of(*held), cover.describe(held - owners.begin()));
}

}  // namespace

Section CoverState::section(const Cover& cover, Tensor values) {
  Section made(cover);
  made.values_ = std::move(values);
  return made;
}

}  // namespace detail

using namespace detail;

Section::Section(const Cover& cover, const std::vector<Tensor>& pieces) : cover_(cover) {
  const std::vector<Shape>& shapes = CoverState::of(cover).shapes;
  if (pieces.size() != shapes.size())
    fail("Section: there are {} tensors, but the cover has {} pieces", pieces.size(),
         shapes.size());
  if (pieces.empty()) fail("Section: the cover has no piece");
  values_ = as_one_operation([&] {
    std::vector<Tensor> parts;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const std::optional<Tensor> part = flattened(pieces[i], shapes[i]);
      if (!part) {
        fail("Section: piece {} is {}; expected a shape that starts with {}", i, form_of(pieces[i]),
             shapes[i]);
      }
      parts.push_back(*part);
      const Tensor& first = parts.front();
      if (part->dtype() != first.dtype() ||
          with_axis(part->shape(), 0, {}) != with_axis(first.shape(), 0, {})) {
        fail("Section: piece {} is {}, whose values differ in form from those of piece 0, {}", i,
             form_of(pieces[i]), form_of(pieces[0]));
      }
    }
    return concatenate(parts);
  });
}

Section::Section(const Cover& cover, const Tensor& stacked) : cover_(cover) {
  const Shape leading = stacked_shape("Section", CoverState::of(cover));
  const std::optional<Tensor> values = flattened(stacked, leading);
  if (!values) {
    fail("Section: the stacked pieces are {}; expected a shape that starts with {}",
         stacked.shape(), leading);
  }
  values_ = *values;
}

std::string Section::cover_name() const { return std::to_string(CoverState::of(cover_).number); }

Representation Section::representation() const {
  Representation stored = values_.representation();
  if (stored.kind() != Representation::Kind::dense_tensor) return stored;
  return {Representation::Kind::cover_indexed_section, Layout::cover_indexed, values_.placement()};
}

Section Section::to(const Placement& placement) const {
  return CoverState::section(cover_, values_.to(placement));
}

Tensor Section::piece(std::int64_t number) const {
  return CoverState::of(cover_).part("piece", values_, number);
}

Tensor Section::stacked() const {
  return reshape(values_,
                 with_axis(values_.shape(), 0, stacked_shape("stacked", CoverState::of(cover_))));
}

Section restrict(const Tensor& whole, const Cover& cover) {
  const Tensor values = as_one_operation([&] {
    const std::optional<Tensor> flat = flattened(whole, cover.domain());
    if (!flat) {
      fail("restrict: the shape is {}; expected one that starts with the domain, {}", whole.shape(),
           cover.domain());
    }
    return pick(*flat, CoverState::of(cover).indices);
  });
  return CoverState::section(cover, values);
}

Compatibility compatible(const Section& section) {
  if (Trace::current() != nullptr)
    fail("compatible: a traced function cannot read the answer; glue checks as it runs");
  const CoverState& cover = CoverState::of(section.cover());
  const std::int64_t count = cover.repeats.shape()[0];
  if (count == 0) return {};
  const auto first = as_one_operation([&] {
                       return first_difference(cover, CoverState::values(section));
                     }).item<std::int64_t>();
  if (first == count) return {};
  const std::int64_t slot = entry(cover.repeats, first);
  return {Disagreement{cover.piece_of(entry(cover.originals, first)), cover.piece_of(slot),
                       entry(cover.indices, slot)}};
}

Tensor glue(const Section& section) {
  const CoverState& cover = CoverState::of(section.cover());
  const Tensor& values = CoverState::values(section);
  if (cover.gap) fail_gap(cover, *cover.gap);
  if (Trace::current() == nullptr) {
    if (const std::optional<Disagreement> found = compatible(section).disagreement) {
      fail<RequireError>("glue: piece {} differs from piece {} at {}", found->piece,
                         found->earlier_piece, cover.describe(found->index));
    }
  } else if (const std::int64_t count = cover.repeats.shape()[0]; count > 0) {
    const Tensor first = first_difference(cover, detach(values));
    require_scalar({.text = "outside a trace, compatible names them",
                    .operation = "glue",
                    .subject = "two pieces differ at index"},
                   first == count, pick(cover.indices, pick(cover.repeats, first)));
  }
  return as_one_operation([&] {
    return reshape(pick(values, cover.owners), with_axis(values.shape(), 0, cover.domain));
  });
}

}  // namespace topos
