// Writes a scan's body as scalar work for one column. A value with a few elements in each column,
// such as a state of [columns, 3], becomes a node for each of them, so the slices, stacks and short
// sums that work across those elements cost nothing.

#include "core/plan/lane_loop.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "core/ops/primitives.hpp"
#include "core/plan/heavy.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

// These bound a kernel's registers, its compile time and the size of its parameter.
constexpr std::int64_t kMostComponents = 16;
constexpr std::size_t kMostColumnCarries = 64;
constexpr std::size_t kMostColumnNodes = 2048;
constexpr std::size_t kMostLoopBuffers = 224;
/// The longest chain of equations that is followed, which bounds the recursion.
constexpr int kDeepestColumnWork = 512;

/// The columns are the first axes of a value, or else its last.
struct ColumnAxes {
  std::int64_t columns;
  bool lead;
};

/// The choices for a scan whose largest result has this shape, the widest first.
std::vector<ColumnAxes> column_choices(const Shape& shape) {
  std::vector<ColumnAxes> choices;
  std::int64_t leading = 1;
  for (const std::int64_t length : shape) {
    choices.push_back({shape.elements() / leading, false});
    leading *= length;
    choices.push_back({leading, true});
  }
  choices.push_back({1, true});
  std::ranges::stable_sort(choices, std::greater{}, &ColumnAxes::columns);
  return choices;
}

/// Where each column's elements lie in a value. One without the columns is the same in all of them.
std::optional<std::vector<Access>> components(const Shape& shape, ColumnAxes axes) {
  if (shape.elements() == 0) return std::vector<Access>();
  bool leads = axes.columns == 1;
  bool trails = leads;
  std::int64_t leading = 1;
  for (const std::int64_t length : shape) {
    trails |= shape.elements() / leading == axes.columns;
    leading *= length;
    leads |= leading == axes.columns;
  }
  const std::int64_t count = leads || trails ? shape.elements() / axes.columns : shape.elements();
  if (count > kMostComponents) return std::nullopt;
  std::vector<Access> all;
  all.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) {
    if (trails && !(leads && axes.lead)) {
      all.push_back(Access::of({{axes.columns, 1}}, i * axes.columns));
    } else {
      all.push_back(Access::of({{axes.columns, leads ? count : 0}}, i));
    }
  }
  return all;
}

/// The least and greatest coordinates along `axis` that `access` reads in `shape`.
std::optional<std::pair<std::int64_t, std::int64_t>> reach_along(const Access& access,
                                                                 const Shape& shape, int axis) {
  Strides unit{std::vector<std::int64_t>(shape.rank())};
  unit.strides[axis] = 1;
  const std::optional<Access> coordinate = through_view(access, shape, unit);
  if (!coordinate) return std::nullopt;
  std::pair reach{coordinate->offset, coordinate->offset};
  for (const Access::Axis& step : coordinate->axes)
    (step.stride < 0 ? reach.first : reach.second) += (step.length - 1) * step.stride;
  return reach;
}

class ColumnWriter {
 public:
  ColumnWriter(const Graph& outer, const ScanValues& scan, const Graph& body, ColumnAxes axes)
      : outer_(outer),
        scan_(scan),
        body_(body),
        axes_(axes),
        step_{axes.columns, scan.trip, scan.count} {}

  std::optional<LaneLoopStep> write() && {
    const Program& body = scan_.body;
    const std::size_t carries = scan_.initials.size();
    std::vector<std::size_t> carry_numbers;
    for (std::size_t i = 0; i < carries; ++i) {
      const ValueId parameter = body.parameters[scan_.captures.size() + i];
      const auto parts = components(body_.form(parameter).shape, axes_);
      if (!parts) return std::nullopt;
      for (const Access& access : *parts) {
        const std::size_t node = load_outer(scan_.initials[i], access);
        known_[parameter].emplace_back(access, node);
        step_.carries.push_back({node, {node, scan_.finals[i], access}});
        carry_numbers.push_back(i);
      }
    }
    if (step_.carries.size() > kMostColumnCarries) return std::nullopt;
    for (std::size_t i = 0; i < step_.carries.size(); ++i) {
      LaneLoopStep::Store& next = step_.carries[i].next;
      const Found node = add(body.outputs[carry_numbers[i]], next.access);
      if (!node) return std::nullopt;
      next.node = *node;
    }
    for (std::size_t i = 0; i < scan_.outputs.size(); ++i) {
      const ValueId row = body.outputs[carries + i];
      const auto parts = components(body_.form(row).shape, axes_);
      if (!parts) return std::nullopt;
      for (const Access& access : *parts) {
        const Found node = add(row, access);
        if (!node) return std::nullopt;
        step_.outputs.push_back({{*node, scan_.outputs[i], access}, elements(row)});
      }
    }
    if (step_.buffers().size() > kMostLoopBuffers) return std::nullopt;
    return std::move(step_);
  }

 private:
  using Node = Expression::Node;
  using Found = std::optional<std::size_t>;

  std::int64_t elements(ValueId value) const { return body_.form(value).shape.elements(); }

  std::size_t push(Node node) {
    step_.work.nodes.push_back(std::move(node));
    return step_.work.nodes.size() - 1;
  }

  /// Reads through the broadcasts that made the operand, so that they need no buffer.
  std::pair<ValueId, Access> source_of(ValueId value, Access access) const {
    for (const Equation* view = outer_.producer(value);
         view != nullptr && (keeps_order(*view) || view->primitive == &kBroadcast);
         view = outer_.producer(value)) {
      std::optional<Access> inner = outer_.through(*view, access);
      if (!inner) break;
      value = view->operands[0];
      access = std::move(*inner);
    }
    return {value, std::move(access)};
  }

  std::size_t load_outer(ValueId value, const Access& access) {
    auto [source, inner] = source_of(value, access);
    return push({Node::Kind::load, outer_.form(value).dtype, source, std::move(inner)});
  }

  std::size_t load_row(ValueId input, std::int64_t pitch, const Access& access) {
    Node node{Node::Kind::load, outer_.form(input).dtype, outer_.storage(input), access};
    // The cotangent of a sum over the rows is one number.
    if (const auto [source, all] = source_of(input, Access::identity(scan_.trip.length * pitch));
        scan_.trip.length > 1 && all.is_uniform()) {
      return push(
          {Node::Kind::load, node.dtype, source, Access::of({{axes_.columns, 0}}, all.offset)});
    }
    step_.inputs.push_back({push(std::move(node)), pitch});
    return step_.inputs.back().node;
  }

  Found add(ValueId value, const std::optional<Access>& access) {
    if (!access || step_.work.nodes.size() >= kMostColumnNodes || depth_ >= kDeepestColumnWork)
      return std::nullopt;
    for (const auto& [seen, node] : known_[value]) {
      if (seen == *access) return node;
    }
    const Equation* equation = body_.producer(value);
    ++depth_;
    const Found node = equation != nullptr ? compute(*equation, *access) : load(value, *access);
    --depth_;
    if (node) known_[value].emplace_back(*access, *node);
    return node;
  }

  Found load(ValueId parameter, const Access& access) {
    const std::size_t position = body_.position(parameter);
    const std::size_t first_row = scan_.captures.size() + scan_.initials.size();
    if (position < scan_.captures.size()) return load_outer(scan_.captures[position], access);
    // A carry is known at its own components, so this reads another column's.
    if (position < first_row) return std::nullopt;
    return load_row(scan_.inputs[position - first_row], elements(parameter), access);
  }

  Found compute(const Equation& equation, const Access& access) {
    const DType dtype = body_.form(equation.results[0]).dtype;
    switch (equation.family()) {
      case Family::view:
        return add(equation.operands[0], body_.through(equation, access));
      case Family::iota:
        return push({.kind = Node::Kind::index, .dtype = dtype, .access = access});
      case Family::concatenate:
        return piece(equation, access);
      case Family::pad:
        return padded(equation, access);
      case Family::reduce:
        return reduced(equation, access);
      default:
        break;
    }
    Node node{.kind = Node::Kind::apply, .dtype = dtype, .primitive = equation.primitive};
    for (const ValueId operand : equation.operands) {
      const Found found = add(operand, access);
      if (!found) return std::nullopt;
      node.operands.push_back(*found);
    }
    return push(std::move(node));
  }

  Found piece(const Equation& concatenation, const Access& access) {
    const Shape& shape = body_.form(concatenation.results[0]).shape;
    const int axis = std::get<Along>(concatenation.attributes).axis;
    const auto reach = reach_along(access, shape, axis);
    std::int64_t first = 0;
    for (const ValueId operand : concatenation.operands) {
      const Shape& own = body_.form(operand).shape;
      if (reach && reach->first >= first && reach->second < first + own[axis]) {
        Strides strides = Strides::row_major(own);
        strides.offset = -first * strides.strides[axis];
        return add(operand, through_view(access, shape, strides));
      }
      first += own[axis];
    }
    return std::nullopt;
  }

  Found padded(const Equation& pad, const Access& access) {
    const Shape& shape = body_.form(pad.results[0]).shape;
    const Shape& own = body_.form(pad.operands[0]).shape;
    Strides strides = Strides::row_major(own);
    bool is_inside = true;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const std::int64_t first = std::get<Borders>(pad.attributes).padding[axis].before;
      if (own[axis] == shape[axis]) continue;
      const auto reach = reach_along(access, shape, axis);
      if (!reach) return std::nullopt;
      if (reach->second < first || reach->first >= first + own[axis])
        return add(pad.operands[1], Access::of({{axes_.columns, 0}}));
      is_inside &= reach->first >= first && reach->second < first + own[axis];
      strides.offset -= first * strides.strides[axis];
    }
    return is_inside ? add(pad.operands[0], through_view(access, shape, strides)) : std::nullopt;
  }

  /// Reduces the terms by halving, as core/tensor/order.hpp says.
  Found reduced(const Equation& equation, const Access& access) {
    const ReducedSpace space = reduced_space(body_, equation, /*inner_axes=*/0);
    if (space.length > kMostComponents) return std::nullopt;
    auto [kept, terms] = *split_at(space.access, space.length);
    std::vector<std::size_t> nodes;
    for (std::int64_t i = 0; i < space.length; ++i) {
      kept.offset = terms.position(i);
      const Found term = add(equation.operands[0], through_view(access, kept));
      if (!term) return std::nullopt;
      nodes.push_back(*term);
    }
    while (nodes.size() > 1) {
      const std::size_t half = std::bit_ceil(nodes.size()) / 2;
      for (std::size_t i = 0; i + half < nodes.size(); ++i) {
        nodes[i] = push({.kind = Node::Kind::apply,
                         .dtype = body_.form(equation.operands[0]).dtype,
                         .primitive = std::get<Reduction>(equation.attributes).combine,
                         .operands = {nodes[i], nodes[i + half]}});
      }
      nodes.resize(half);
    }
    return nodes[0];
  }

  const Graph& outer_;
  const ScanValues& scan_;
  const Graph& body_;
  ColumnAxes axes_;
  LaneLoopStep step_;
  int depth_ = 0;
  std::map<ValueId, std::vector<std::pair<Access, std::size_t>>> known_;
};

bool can_be_in_columns(Family family) {
  return family == Family::elementwise || family == Family::view || family == Family::iota ||
         family == Family::concatenate || family == Family::pad || family == Family::reduce;
}

}  // namespace

std::vector<bool> LaneLoopStep::varying() const {
  std::vector<bool> varies(work.nodes.size());
  for (const Carried& carry : carries) varies[carry.node] = true;
  for (const Input& input : inputs) varies[input.node] = true;
  for (std::size_t i = 0; i < varies.size(); ++i) {
    for (const std::size_t operand : work.nodes[i].operands)
      varies[i] = varies[i] || varies[operand];
  }
  return varies;
}

std::vector<ValueId> LaneLoopStep::buffers() const {
  std::vector<ValueId> all;
  const auto note = [&](ValueId value) {
    if (std::ranges::count(all, value) == 0) all.push_back(value);
  };
  for (const Expression::Node& node : work.nodes) {
    if (node.reads_value()) note(node.value);
  }
  for (const Carried& carry : carries) note(carry.next.value);
  for (const Output& output : outputs) note(output.row.value);
  return all;
}

std::variant<LaneLoopStep, std::string> as_lane_loop(const Graph& graph, const ScanValues& scan) {
  for (const Equation& equation : scan.body.equations) {
    if (!can_be_in_columns(equation.family()))
      return fmt::format("its body has a {}", equation.primitive->name);
  }
  const Graph body(scan.body);
  const auto largest = std::ranges::max_element(
      scan.body.outputs, {}, [&](ValueId value) { return body.form(value).shape.elements(); });
  if (largest == scan.body.outputs.end() || body.is_empty(*largest))
    return "it has nothing to compute";
  for (const ColumnAxes axes : column_choices(body.form(*largest).shape)) {
    if (auto step = ColumnWriter(graph, scan, body, axes).write()) return std::move(*step);
  }
  return "its body mixes its columns, or is too large for one kernel";
}

}  // namespace topos::detail
