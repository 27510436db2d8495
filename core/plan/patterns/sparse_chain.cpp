// Finds runs of sparse products with constant matrices, each followed by elementwise work that
// treats every record alike.

#include <set>
#include <unordered_map>

#include <fmt/format.h>

#include "core/ops/primitives.hpp"
#include "core/plan/candidate.hpp"

namespace topos::detail {
namespace {

using Node = Expression::Node;

/// Why a sparse product cannot be a layer, or nothing if it can.
std::optional<std::string_view> unfit(const Graph& graph, const Equation& product) {
  if (!graph.is_constant(product.operands[0])) return "its pattern is an argument";
  if (!graph.is_constant(graph.storage(product.operands[1]))) return "its values are not constant";
  if (graph.form(product.operands[0]).block) return "its matrix is in block CSR";
  if (product.primitive == &kTransposedSparseMatmul) return "its matrix is read transposed";
  const Form& result = graph.form(product.results[0]);
  if (!is_floating(result.dtype)) return "it is not in floating point";
  if (result.shape.elements() == 0 || graph.form(product.operands[2]).shape.elements() == 0) {
    return "it is empty";
  }
  return std::nullopt;
}

/// Grows one layer's activation from its product, an equation at a time in program order, and
/// keeps the longest prefix that is closed.
class ActivationMatcher {
 public:
  ActivationMatcher(const Graph& graph, EquationIndex product)
      : graph_(graph), end_(graph.equation(product).results[0]), form_(graph.form(end_)) {
    output_axis_ =
        std::get<SparseSide>(graph.equation(product).attributes) == SparseSide::left ? 0 : 1;
    expression_ = Expression::result(form_.dtype);
    enter(product, end_, 0);
    Mark closed{1, 1};
    bool interior_is_output = graph.is_output(end_);
    while (!waiting_.empty() && !interior_is_output) {
      const EquationIndex next = *waiting_.begin();
      waiting_.erase(waiting_.begin());
      const bool only_reader = waiting_.empty();
      if (!absorb(next)) break;
      const ValueId value = graph.equation(next).results[0];
      if (only_reader && graph.form(value).dtype == form_.dtype) {
        closed = {equations_.size(), nodes_.at(value) + 1};
        end_ = value;
      }
      interior_is_output = graph.is_output(value);
    }
    equations_.resize(closed.equations);
    expression_.nodes.resize(closed.nodes);
  }

  const Expression& expression() const { return expression_; }
  const std::vector<EquationIndex>& equations() const { return equations_; }
  /// The value that the activation gives.
  ValueId end() const { return end_; }
  std::int64_t outputs() const { return form_.shape[output_axis_]; }
  std::int64_t records() const { return form_.shape[1 - output_axis_]; }

 private:
  struct Mark {
    std::size_t equations, nodes;
  };

  void enter(EquationIndex index, ValueId result, std::size_t node) {
    equations_.push_back(index);
    nodes_[result] = node;
    waiting_.insert(graph_.readers(result).begin(), graph_.readers(result).end());
  }

  bool absorb(EquationIndex index) {
    const Equation& equation = graph_.equation(index);
    if (keeps_order(equation)) {
      enter(index, equation.results[0], nodes_.at(equation.operands[0]));
      return true;
    }
    if (equation.family() != Family::elementwise) return false;
    if (expression_.nodes.size() + equation.operands.size() + 1 > kMostNodes) return false;
    Node node{.kind = Node::Kind::apply,
              .dtype = graph_.form(equation.results[0]).dtype,
              .primitive = equation.primitive};
    for (const ValueId operand : equation.operands) {
      if (const auto inside = nodes_.find(operand); inside != nodes_.end()) {
        node.operands.push_back(inside->second);
      } else if (const std::optional<Node> load = parameter(operand)) {
        node.operands.push_back(expression_.nodes.size());
        expression_.nodes.push_back(*load);
      } else {
        return false;
      }
    }
    expression_.nodes.push_back(std::move(node));
    enter(index, equation.results[0], expression_.nodes.size() - 1);
    return true;
  }

  /// The load of `value` by output, if it is a view of a constant and the same for every record.
  std::optional<Node> parameter(ValueId value) const {
    std::optional<Access> access = Access::identity(form_.shape.elements());
    while (access && !graph_.is_constant(value)) {
      const Equation* view = graph_.producer(value);
      if (view == nullptr || view->family() != Family::view) return std::nullopt;
      access = graph_.through(*view, *access);
      value = view->operands[0];
    }
    const auto strides = access ? strides_over(*access, form_.shape) : std::nullopt;
    if (!strides || (*strides)[1 - output_axis_] != 0) return std::nullopt;
    return Node{Node::Kind::load, graph_.form(value).dtype, value,
                Access::of({{outputs(), (*strides)[output_axis_]}}, access->offset)};
  }

  const Graph& graph_;
  ValueId end_;
  const Form& form_;
  int output_axis_;
  Expression expression_;
  std::vector<EquationIndex> equations_;
  std::unordered_map<ValueId, std::size_t> nodes_;
  /// Readers of absorbed values that are not absorbed themselves.
  std::set<EquationIndex> waiting_;
};

/// The product that carries the chain on from `end`, if there is one.
std::optional<EquationIndex> next_product(const Graph& graph, const ChainStep& chain, ValueId end,
                                          std::vector<std::string>& notes) {
  for (const EquationIndex reader : graph.readers(end)) {
    const Equation& product = graph.equation(reader);
    if (product.family() != Family::sparse_matmul || unfit(graph, product)) continue;
    const int record_axis = chain.side == SparseSide::left ? 1 : 0;
    std::string_view why;
    if (graph.is_output(end) || graph.readers(end).size() > 1) {
      why = "it is also read elsewhere";
    } else if (std::get<SparseSide>(product.attributes) != chain.side ||
               graph.form(end).shape[record_axis] != chain.records) {
      why = "the next product takes other records";
    } else {
      return reader;
    }
    notes.push_back(fmt::format("a sparse chain ends at {}: {}", value_name(end), why));
    break;
  }
  return std::nullopt;
}

Candidate match_from(const Graph& graph, EquationIndex first, std::vector<std::string>& notes) {
  const ValueId input = graph.equation(first).operands[2];
  ChainStep chain{.side = std::get<SparseSide>(graph.equation(first).attributes),
                  .dtype = graph.form(input).dtype,
                  .input = graph.storage(input)};
  Candidate candidate{.name = "sparse chain"};
  for (std::optional next = first; next; next = next_product(graph, chain, candidate.root, notes)) {
    const Equation& product = graph.equation(*next);
    const ActivationMatcher activation(graph, *next);
    chain.records = activation.records();
    chain.layers.push_back({graph.form(product.operands[2]).shape.elements() / chain.records,
                            activation.outputs(), product.operands[0],
                            graph.storage(product.operands[1]), activation.expression()});
    candidate.equations.insert(candidate.equations.end(), activation.equations().begin(),
                               activation.equations().end());
    candidate.root = activation.end();
  }
  // Views that only rename the last value stay outside, so that it is its own storage.
  while (keeps_order(graph.equation(candidate.equations.back()))) candidate.equations.pop_back();
  candidate.root = graph.equation(candidate.equations.back()).results[0];
  candidate.pattern = SparseChain{std::move(chain)};
  return candidate;
}

std::int64_t count_weights(const ChainStep& chain, const Program& program) {
  std::int64_t weights = 0;
  for (const ChainLayer& layer : chain.layers) weights += *program.forms[layer.pattern].capacity;
  return weights;
}

}  // namespace

Reads ChainStep::reads() const {
  Reads all{.buffers = {input}};
  for (const ChainLayer& layer : layers) {
    all.expressions.push_back(&layer.activation);
    all.buffers.insert(all.buffers.end(), {layer.pattern, layer.values});
  }
  return all;
}

std::string ChainStep::title(const Program& program) const {
  return fmt::format("sparse chain of {} layer{}, {} weights, {} records", layers.size(),
                     layers.size() == 1 ? "" : "s", count_weights(*this, program), records);
}

double ChainStep::operations(const Program& program) const {
  return 2.0 * count_weights(*this, program) * records;
}

void SparseChain::match(const Graph& graph, Discovery& discovery) {
  std::vector<bool> matched(graph.program().equations.size());
  for (EquationIndex index = 0; index < matched.size(); ++index) {
    const Equation& product = graph.equation(index);
    if (matched[index] || product.family() != Family::sparse_matmul) continue;
    if (const auto why = unfit(graph, product)) {
      discovery.notes.push_back(fmt::format("the sparse product {} is in no chain: {}",
                                            value_name(product.results[0]), *why));
      continue;
    }
    discovery.candidates.push_back(match_from(graph, index, discovery.notes));
    for (const EquationIndex inside : discovery.candidates.back().equations) matched[inside] = true;
  }
}

}  // namespace topos::detail
