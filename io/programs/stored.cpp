#include "io/programs/stored.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include "core/circuit/builder.hpp"
#include "core/program/checks.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/sparse.hpp"
#include "io/formats/context.hpp"
#include "io/models/networks.hpp"

namespace topos::io {

using namespace detail;

namespace {

constexpr std::int64_t kOperationColumns = 4;
constexpr std::int64_t kNumberColumns = 5;

template <Element T>
Tensor vector_of(const std::vector<T>& items) {
  return tensor(items, {std::ssize(items)});
}

/// `row` is the shape after the first axis.
template <Element T>
std::vector<T> rows_of(const Tensor& array, std::string_view noun, const Shape& row = {}) {
  const Shape& shape = array.shape();
  if (array.dtype() != kDTypeOf<T> || shape.rank() != row.rank() + 1 ||
      !std::equal(row.begin(), row.end(), shape.begin() + 1)) {
    fail("the {} are {}; expected rows of {}{}", noun, form_of(array), kDTypeOf<T>, row);
  }
  return array.to_vector<T>();
}

void check_blocks(const Pattern& blocks, BlockSides sides) {
  expect(sides.rows >= 1 && sides.columns >= 1, "a block with sides of 1 or more");
  check_sparse_sides("blocks", {std::int64_t{sides.rows} * blocks.height(),
                                std::int64_t{sides.columns} * blocks.width()});
  for (std::int32_t row = 0; row < blocks.height(); ++row) {
    const auto first = blocks.columns().begin() + blocks.offsets()[row];
    const auto end = blocks.columns().begin() + blocks.offsets()[row + 1];
    expect(std::adjacent_find(first, end, std::greater_equal()) == end,
           "the blocks of each row to ascend");
  }
}

/// Rebuilds a netlist, one operation at a time.
class NetlistReader {
 public:
  explicit NetlistReader(const StoredCircuit& stored)
      : stored_(stored),
        operations_(rows_of<std::uint32_t>(stored.operations, "operations", {kOperationColumns})),
        numbers_(rows_of<float>(stored.numbers, "numbers", {kNumberColumns})) {
    expect(stored.numbers.shape()[0] == stored.operations.shape()[0], "numbers for each operation");
    const auto wires = rows_of<std::uint32_t>(stored.wires, "wires");
    const auto weights = rows_of<float>(stored.weights, "weights");
    expect(wires.size() == weights.size(), "a weight for each wire");
    for (std::size_t i = 0; i < wires.size(); ++i) terms_.push_back({wires[i], weights[i]});

    constexpr std::uint64_t kMostSources = 1 << 30;
    std::uint64_t sources = 0;
    for (const std::uint32_t width : stored.widths) sources += width;
    expect(!stored.widths.empty() && sources < kMostSources, "operands, and under 2^30 sources");
    is_read_.resize(sources);
  }

  circuit::Netlist read() && {
    for (std::int64_t wire = 0; wire < stored_.operations.shape()[0]; ++wire) {
      within(fmt::format("operation {}", wire), [&] {
        add(&operations_[wire * kOperationColumns], &numbers_[wire * kNumberColumns]);
      });
    }
    expect(netlist_.terms.size() == terms_.size(), "every term to belong to an operation");
    for (circuit::Group group : stored_.groups) {
      netlist_.groups.push_back(group);
      std::ranges::sort(group.members);
      expect(!group.members.empty() && group.members.size() <= circuit::kLongestTable &&
                 group.members.back() < netlist_.size() &&
                 std::ranges::adjacent_find(group.members) == group.members.end(),
             "a group to have from 1 to 2^23 distinct wires");
    }
    return std::move(netlist_);
  }

 private:
  void add(const std::uint32_t* words, const float* numbers) {
    using circuit::Kind;
    const auto [variant, column, left, right] = std::tuple(words[0], words[1], words[2], words[3]);
    expect(variant < stored_.variants.size(), "a variant that exists");
    circuit::Operation op = stored_.variants[variant];
    const std::span unread = std::span(terms_).subspan(netlist_.terms.size());
    expect(std::uint64_t{left} + right <= unread.size(), "terms that exist");
    for (const circuit::Term& term : unread.first(std::size_t{left} + right)) {
      expect(term.wire < netlist_.size(), "terms that read earlier operations");
      expect(std::isfinite(term.weight), "finite weights");
    }
    expect(std::isfinite(numbers[0]) && std::isfinite(numbers[1]), "finite biases");

    if (op.kind == Kind::source) {
      expect(left == 0 && column < is_read_.size() && !is_read_[column],
             "a source to have no terms, and a column of its own");
      is_read_[op.subject = column] = true;
    }
    if (op.kind == Kind::read) {
      expect(right >= 1 && right <= circuit::kLongestTable, "a table of 1 to 2^23 entries");
    } else {
      expect(circuit::has_gate(op.kind) || right == 0, "no right terms");
    }
    netlist_.add(op, {numbers[0], unread.first(left)}, {numbers[1], unread.subspan(left, right)},
                 {numbers[2], numbers[3], numbers[4]});
  }

  const StoredCircuit& stored_;
  std::vector<std::uint32_t> operations_;
  std::vector<float> numbers_;
  std::vector<circuit::Term> terms_;
  /// For each source's column.
  std::vector<bool> is_read_;
  circuit::Netlist netlist_;
};

float number_of(const Tensor& array) {
  expect(same_type(form_of(array), {DType::f32, {}}), "a bias and a cap that are f32 scalars");
  return array.item<float>();
}

}  // namespace

StoredPattern stored(const Pattern& pattern) {
  const Pattern& plain = pattern.block() ? *pattern.blocks() : pattern;
  return {{plain.height(), plain.width()},
          vector_of(plain.offsets()),
          vector_of(plain.columns()),
          pattern.block()};
}

PatternRef restored(const StoredPattern& pattern) {
  check_sparse_sides("pattern", pattern.shape);
  PatternRef plain =
      checked_pattern("pattern", rows_of<std::int64_t>(pattern.offsets, "offsets"),
                      rows_of<std::int32_t>(pattern.columns, "columns"), pattern.shape);
  if (!pattern.block) return plain;
  check_blocks(*plain, *pattern.block);
  return std::make_shared<const Pattern>(std::move(plain), *pattern.block);
}

StoredCircuit stored(const circuit::CompiledCircuit& circuit) {
  const circuit::Netlist& netlist = circuit.plain().netlist;
  StoredCircuit out{.widths = circuit.widths(),
                    .options = circuit.options(),
                    .groups = netlist.groups,
                    .roots = circuit.plain().roots};
  std::vector<std::uint32_t> operations, wires;
  std::vector<float> numbers, weights;
  for (circuit::WireId wire = 0; wire < netlist.size(); ++wire) {
    const circuit::Operation& op = netlist.operations[wire];
    const circuit::Operation choices{op.kind, op.slope, op.rounding, op.below, op.above};
    const auto variant = static_cast<std::uint32_t>(
        std::ranges::find(out.variants, choices.key(), &circuit::Operation::key) -
        out.variants.begin());
    if (variant == out.variants.size()) out.variants.push_back(choices);
    const circuit::Bounds& bounds = netlist.bounds[wire];
    operations.insert(operations.end(), {variant, op.subject, op.left_terms, op.right_terms});
    numbers.insert(numbers.end(),
                   {op.left_bias, op.right_bias, bounds.min, bounds.max, bounds.grid});
    for (const circuit::Term& term : netlist.operands(op)) {
      wires.push_back(term.wire);
      weights.push_back(term.weight);
    }
  }
  out.operations = tensor(operations, {netlist.size(), kOperationColumns});
  out.numbers = tensor(numbers, {netlist.size(), kNumberColumns});
  out.wires = vector_of(wires);
  out.weights = vector_of(weights);
  return out;
}

circuit::CompiledCircuit::Ref restored(const StoredCircuit& circuit) {
  const IeeeMode mode;
  const circuit::Netlist netlist = NetlistReader(circuit).read();
  expect(std::ranges::all_of(circuit.roots, [&](auto root) { return root < netlist.size(); }),
         "roots that exist");
  return std::make_shared<const circuit::CompiledCircuit>(circuit::prune(netlist, circuit.roots),
                                                          circuit.widths, circuit.options);
}

StoredNetwork stored(const NetworkSource& source) {
  const SparseNetwork& network = source.network;
  StoredNetwork out{.bias = scalar(network.bias),
                    .cap = scalar(network.cap),
                    .batch = source.batch,
                    .takes_images = source.takes_images};
  for (const SparseTensor& layer : network.layers)
    out.layers.push_back(
        {stored(*known_pattern("save_model", layer)), Handles::stored_values(layer)});
  return out;
}

NetworkSource restored(const StoredNetwork& network) {
  SparseNetwork out{.bias = number_of(network.bias), .cap = number_of(network.cap)};
  expect(std::isfinite(out.bias) && out.cap >= 0, "a finite bias, and a cap of 0 or more");
  expect(!network.layers.empty() && network.batch >= 0, "a layer or more, and a batch from 0");
  for (const StoredLayer& layer : network.layers) {
    out.layers.push_back(within(fmt::format("layer {}", out.layers.size()), [&] {
      PatternRef pattern = restored(layer.pattern);
      expect(same_type(form_of(layer.values), {DType::f32, {pattern->entries()}}),
             "an f32 for each entry");
      expect(out.layers.empty() || out.layers.back().shape()[1] == pattern->height(),
             "a row for each column of the layer before");
      return sparse_of(std::move(pattern), layer.values);
    }));
  }
  expect(!network.takes_images || is_radixnet_width(out.layers.front().shape()[0]),
         "images to have a width that they can be drawn at");
  return {std::move(out), network.takes_images, network.batch};
}

}  // namespace topos::io
