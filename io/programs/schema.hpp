#pragma once

// The header of a .topos file. `fields(f, x)` names each member of `x`, and serves both to write
// and to read it. Every text here is part of the format, so it may be added to but never changed:
// a member that is added is `optional`, and means what the format meant before when it is absent.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/circuit/netlist.hpp"
#include "core/program/program.hpp"
#include "io/formats/binary.hpp"

namespace topos::io {

// Enumerations are stored as words.

template <class Enum>
using Words = std::vector<std::pair<Enum, std::string_view>>;

inline Words<DType> words(DType /*tag*/) {
  Words<DType> all;
  for (const detail::DTypeTraits& row : detail::kDTypes) all.emplace_back(row.dtype, row.name);
  return all;
}

inline Words<detail::Write> words(detail::Write /*tag*/) {
  return {{detail::Write::replace, "replace"}, {detail::Write::add, "add"}};
}

inline Words<detail::Ties> words(detail::Ties /*tag*/) {
  using enum detail::Ties;
  return {{split, "split"}, {first, "first"}, {last, "last"}};
}

inline Words<detail::SparseSide> words(detail::SparseSide /*tag*/) {
  return {{detail::SparseSide::left, "left"}, {detail::SparseSide::right, "right"}};
}

inline Words<detail::Extent> words(detail::Extent /*tag*/) {
  using detail::Extent;
  return {{Extent::all, "all"}, {Extent::counted, "counted"}, {Extent::guarded, "guarded"}};
}

/// A gather read is made by the compiler, so no file has one.
inline Words<detail::circuit::Kind> words(detail::circuit::Kind /*tag*/) {
  using enum detail::circuit::Kind;
  return {{source, "source"},
          {affine, "affine"},
          {boolean, "boolean"},
          {read, "read"},
          {reglu, "reglu"},
          {product, "product"},
          {if_positive, "if_positive"},
          {if_not_negative, "if_not_negative"}};
}

inline Words<detail::circuit::Slope> words(detail::circuit::Slope /*tag*/) {
  using enum detail::circuit::Slope;
  return {{plain, "plain"}, {none, "none"}, {through, "through"}};
}

inline Words<Rounding> words(Rounding /*tag*/) {
  return {{Rounding::free, "free"}, {Rounding::kept, "kept"}};
}

inline Words<TableEdge> words(TableEdge /*tag*/) {
  return {{TableEdge::clamp, "clamp"}, {TableEdge::zero, "zero"}};
}

inline Words<OneHot> words(OneHot /*tag*/) {
  return {{OneHot::exactly_one, "exactly_one"}, {OneHot::at_most_one, "at_most_one"}};
}

// Forms and attributes. A Tensor is stored as the number of an array, a circuit as its number among
// the program's, and a scope as a number of the file's own.

void fields(auto& f, Stored& array) {
  f("dtype", array.dtype);
  f("shape", array.shape);
}

void fields(auto& f, detail::BlockSides& block) {
  f("rows", block.rows);
  f("columns", block.columns);
}

void fields(auto& f, detail::Form& form) {
  f("dtype", form.dtype);
  f("shape", form.shape);
  f.optional("entries", form.capacity);
  f.optional("block", form.block);
}

void fields(auto& f, Slide& slide) {
  f("stride", slide.stride);
  f("dilation", slide.dilation);
}

void fields(auto& f, Padding& padding) {
  f("before", padding.before);
  f("after", padding.after);
}

void fields(auto& f, detail::Taps& taps) {
  fields(f, taps.slide);
  f("before", taps.before);
  f("length", taps.length);
}

void fields(auto& /*f*/, std::monostate& /*none*/) {}
void fields(auto& f, detail::ToDType& to) { f("dtype", to.dtype); }
void fields(auto& f, detail::ToShape& to) { f("shape", to.shape); }
void fields(auto& f, detail::Permutation& permutation) { f("order", permutation.order); }
void fields(auto& f, detail::Borders& borders) { f("padding", borders.padding); }
void fields(auto& f, detail::Write& write) { f("write", write); }
void fields(auto& f, detail::Ties& ties) { f("ties", ties); }
void fields(auto& f, detail::SparseSide& side) { f("side", side); }
void fields(auto& f, detail::Layered& layered) { f("circuit", layered); }

void fields(auto& f, detail::Range& range) {
  f("axis", range.axis);
  f("start", range.start);
  f("length", range.length);
  f("step", range.step);
}

void fields(auto& f, detail::Window& window) {
  f("axis", window.axis);
  f("size", window.size);
  fields(f, window.slide);
}

void fields(auto& f, detail::Folding& folding) {
  f("axis", folding.axis);
  f("length", folding.length);
  fields(f, folding.slide);
}

void fields(auto& f, detail::Along& along) {
  f("axis", along.axis);
  f.optional("whole_slices", along.whole_slices);
}

void fields(auto& f, detail::Reduction& reduction) {
  f.optional("combine", reduction.combine);
  f("axes", reduction.axes);
  f("ties", reduction.ties);
  f.optional("taps", reduction.taps);
}

void fields(auto& f, detail::Message& message) {
  f("text", message.text);
  f.optional("checked_for", message.operation);
  f.optional("subject", message.subject);
  f.optional("of_sources", message.of_sources);
}

void fields(auto& f, detail::Scan& scan) {
  f("length", scan.trip.length);
  f("extent", scan.trip.extent);
  f.optional("reversed", scan.trip.reversed);
  f("captured", scan.captured);
  f("carries", scan.carries);
  f("sliced", scan.sliced);
  f("body", scan.body);
}

void fields(auto& f, detail::Bodies& bodies) {
  f("captured", bodies.captured);
  f.optional("solve", bodies.solve);
  f("bodies", bodies.programs);
}

// What else a file holds.

/// With `block`, the arrays and the shape are those of the matrix that has an entry for each block.
struct StoredPattern {
  Shape shape;
  Tensor offsets, columns;
  std::optional<detail::BlockSides> block;
};

void fields(auto& f, StoredPattern& pattern) {
  f("shape", pattern.shape);
  f("offsets", pattern.offsets);
  f("columns", pattern.columns);
  f.optional("block", pattern.block);
}

/// It has an array or a pattern.
struct StoredConstant {
  std::string name;
  std::optional<Tensor> array;
  std::optional<StoredPattern> pattern;
};

void fields(auto& f, StoredConstant& constant) {
  f.optional("name", constant.name);
  f.optional("array", constant.array);
  f.optional("pattern", constant.pattern);
}

struct StoredInput {
  std::string name;
  Stored form;
  std::optional<Tensor> example;
};

void fields(auto& f, StoredInput& input) {
  f("name", input.name);
  fields(f, input.form);
  f.optional("example", input.example);
}

/// Only the choices of the operation are stored here.
void fields(auto& f, detail::circuit::Operation& variant) {
  f("kind", variant.kind);
  f("slope", variant.slope);
  f("rounding", variant.rounding);
  f("below", variant.below);
  f("above", variant.above);
}

void fields(auto& f, detail::circuit::Group& group) {
  f("kind", group.kind);
  f("members", group.members);
}

struct StoredCircuit {
  std::vector<std::uint32_t> widths;
  CircuitOptions options;
  std::vector<detail::circuit::Operation> variants;
  /// u32[operations, 4]: the variant, a source's column, and the left and right numbers of terms.
  Tensor operations;
  /// f32[operations, 5]: the left and right biases, and the minimum, maximum and grid.
  Tensor numbers;
  /// u32[terms] and f32[terms], of each operation in turn.
  Tensor wires, weights;
  std::vector<detail::circuit::Group> groups;
  std::vector<std::uint32_t> roots;
};

void fields(auto& f, StoredCircuit& circuit) {
  f("widths", circuit.widths);
  f("lower_gathers", circuit.options.lower_gathers);
  f("recompute_depths", circuit.options.recompute_depths);
  f("variants", circuit.variants);
  f("operations", circuit.operations);
  f("numbers", circuit.numbers);
  f("wires", circuit.wires);
  f("weights", circuit.weights);
  f.optional("groups", circuit.groups);
  f("roots", circuit.roots);
}

struct StoredLayer {
  StoredPattern pattern;
  Tensor values;
};

void fields(auto& f, StoredLayer& layer) {
  f("pattern", layer.pattern);
  f("values", layer.values);
}

struct StoredNetwork {
  std::vector<StoredLayer> layers;
  /// f32 scalars.
  Tensor bias, cap;
  std::int64_t batch = 0;
  bool takes_images = false;
};

void fields(auto& f, StoredNetwork& network) {
  f("layers", network.layers);
  f("bias", network.bias);
  f("cap", network.cap);
  f("batch", network.batch);
  f.optional("takes_images", network.takes_images);
}

}  // namespace topos::io
