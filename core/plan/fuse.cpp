// Generic fusion. A backward pass follows each step's demands up the program and decides which
// values get a buffer; every other value is computed inside the expression that wants it.

#include <algorithm>
#include <deque>

#include "core/ops/primitives.hpp"
#include "core/plan/candidate.hpp"
#include "core/plan/heavy.hpp"

namespace topos::detail {
namespace {

using Node = Expression::Node;

/// An expression of a step that is still being decided.
struct Sink {
  /// A matrix product reads each element many times, so it takes only views and casts.
  bool cheap_only = false;
  std::size_t nodes = 1;
  /// For the expression that gives a buffer its value: that buffer.
  std::optional<ValueId> fills;
  /// The reduction or product whose store expression this has become.
  const Equation* anchor = nullptr;
};

/// One expression's wish to read a value.
struct Use {
  Sink* sink;
  Access access;

  bool operator==(const Use&) const = default;
};

class Fuser {
 public:
  Fuser(const Graph& graph, std::vector<Candidate> elected)
      : graph_(graph),
        elected_(std::move(elected)),
        claimant_(graph.program().equations.size()),
        uses_(graph.program().forms.size()),
        stored_(graph.program().forms.size()),
        filler_(graph.program().forms.size()) {
    for (Candidate& candidate : elected_) {
      for (const EquationIndex index : candidate.equations) claimant_[index] = &candidate;
    }
    for (const ValueId parameter : graph.program().parameters) stored_[parameter] = true;
    for (const ValueId output : graph.program().outputs) stored_[output] = true;
  }

  std::vector<Step> steps() {
    for (EquationIndex index = claimant_.size(); index-- > 0;) decide(index);
    std::vector<Step> steps;
    for (EquationIndex index = 0; index < claimant_.size(); ++index) {
      if (std::optional<Step> step = step_at(index)) steps.push_back(std::move(*step));
    }
    return steps;
  }

 private:
  std::int64_t elements(ValueId value) const { return graph_.form(value).shape.elements(); }
  Access whole(ValueId value) const { return Access::identity(elements(value)); }
  bool wanted(ValueId value) const {
    return elements(value) > 0 && (stored_[value] || !uses_[value].empty());
  }

  void demand(ValueId value, Use use) {
    if (std::ranges::count(uses_[value], use) == 0) uses_[value].push_back(std::move(use));
  }

  Sink* new_sink(Sink sink) { return &sinks_.emplace_back(sink); }

  void decide(EquationIndex index) {
    const Equation& equation = graph_.equation(index);
    if (const Candidate* candidate = claimant_[index]) {
      if (index != candidate->equations.back() || !wanted(*candidate->step.result)) return;
      stored_[*candidate->step.result] = true;
      for (const ValueId value : reads(candidate->step)) stored_[value] = true;
    } else if (equation.family() == Family::require) {
      for (const ValueId operand : equation.operands) {
        if (elements(operand) > 0) demand(operand, {new_sink({}), whole(operand)});
      }
    } else if (!wanted(equation.results[0])) {
      return;
    } else if (is_light(equation.family())) {
      decide_light(equation);
    } else {
      decide_heavy(equation);
    }
  }

  bool can_inline(const Equation& equation, const std::vector<Use>& uses) const {
    const auto all = [&](const auto& holds) { return std::ranges::all_of(uses, holds); };
    if (equation.primitive->strides != nullptr &&
        !all([&](const Use& use) { return graph_.through(equation, use.access).has_value(); })) {
      return false;
    }
    if (equation.family() == Family::view) return true;
    const std::size_t growth = uses.size() * equation.operands.size();
    if (!all([&](const Use& use) { return use.sink->nodes + growth <= kMostNodes; })) return false;
    // A cast or an index costs less to repeat than to store. All else is computed once an element.
    if (equation.primitive == &kCast) return true;
    if (!all([](const Use& use) { return !use.sink->cheap_only; })) return false;
    return equation.family() == Family::iota || (uses.size() == 1 && !uses[0].access.repeats());
  }

  void decide_light(const Equation& equation) {
    const ValueId result = equation.results[0];
    std::vector<Use> uses = std::move(uses_[result]);
    if (stored_[result] || !can_inline(equation, uses)) {
      stored_[result] = true;
      filler_[result] = new_sink({.fills = result});
      uses = {{filler_[result], whole(result)}};
    }
    std::span operands = equation.operands;
    if (equation.family() == Family::gather) {
      stored_[graph_.storage(operands[0])] = true;
      operands = operands.subspan(1);
    }
    for (Use& use : uses) {
      if (equation.family() == Family::view) {
        use.access = *graph_.through(equation, use.access);
      } else {
        use.sink->nodes += operands.size();
      }
      for (const ValueId operand : operands) demand(operand, use);
    }
  }

  void decide_heavy(const Equation& equation) {
    const ValueId result = equation.results[0];
    const std::vector<Use>& uses = uses_[result];
    Sink* store = has_store(equation.family()) && !stored_[result] && uses.size() == 1
                      ? uses[0].sink
                      : nullptr;
    if (store != nullptr && store->fills && store->anchor == nullptr &&
        uses[0].access.is_identity() && elements(*store->fills) == elements(result)) {
      store->anchor = &equation;
    } else {
      stored_[result] = true;
      filler_[result] = new_sink({.fills = result, .anchor = &equation});
    }

    for (const ValueId operand : equation.operands) {
      if (equation.family() == Family::sparse_matmul) {
        stored_[graph_.storage(operand)] = true;
      } else {
        demand(operand, {new_sink({.cheap_only = equation.family() == Family::matmul}),
                         operand_access(graph_, equation, operand)});
      }
    }
  }

  /// Builds one expression, with each value and access computed once.
  class Builder {
   public:
    /// `filling` is computed even though it is stored.
    Builder(const Fuser& fuser, std::optional<ValueId> filling)
        : fuser_(fuser), filling_(filling) {}

    Expression build(ValueId value, const Access& access) {
      add(value, access);
      return std::move(expression_);
    }

   private:
    bool is_loaded(ValueId value) const { return fuser_.stored_[value] && value != filling_; }

    std::size_t add(ValueId value, Access access) {
      const Graph& graph = fuser_.graph_;
      while (!is_loaded(value) && graph.producer(value)->family() == Family::view) {
        access = *graph.through(*graph.producer(value), access);
        value = graph.producer(value)->operands[0];
      }
      const auto known = std::ranges::find(sources_, std::pair{value, access});
      if (known != sources_.end()) return known - sources_.begin();

      Node node{Node::Kind::result, graph.form(value).dtype};
      if (is_loaded(value)) {
        node = {Node::Kind::load, node.dtype, value, access};
      } else {
        compute(*graph.producer(value), access, node);
      }
      sources_.emplace_back(value, std::move(access));
      expression_.nodes.push_back(std::move(node));
      return sources_.size() - 1;
    }

    /// Leaves `node` as the step's own result if the equation is the step's anchor.
    void compute(const Equation& equation, const Access& access, Node& node) {
      const Graph& graph = fuser_.graph_;
      if (equation.family() == Family::iota) {
        node.kind = Node::Kind::index;
        node.access = access;
      } else if (equation.family() == Family::gather) {
        const Shape& table = graph.form(equation.operands[0]).shape;
        const int axis = std::get<Along>(equation.attributes).axis;
        node.kind = Node::Kind::gather;
        node.value = graph.storage(equation.operands[0]);
        node.access = *graph.through(equation, access);
        node.along = {table[axis], Strides::row_major(table).strides[axis]};
        node.operands = {add(equation.operands[1], access)};
      } else if (equation.family() == Family::elementwise) {
        node.kind = Node::Kind::apply;
        node.primitive = equation.primitive;
        for (const ValueId operand : equation.operands)
          node.operands.push_back(add(operand, access));
      }
    }

    const Fuser& fuser_;
    std::optional<ValueId> filling_;
    Expression expression_;
    std::vector<std::pair<ValueId, Access>> sources_;
  };

  Expression load(ValueId value, const Access& access) const {
    return Builder(*this, std::nullopt).build(value, access);
  }

  std::optional<Step> step_at(EquationIndex index) {
    const Equation& equation = graph_.equation(index);
    if (Candidate* candidate = claimant_[index]) {
      if (index != candidate->equations.back() || !wanted(*candidate->step.result)) return {};
      return std::move(candidate->step);
    }
    if (equation.family() == Family::require) {
      const ValueId condition = equation.operands[0];
      if (elements(condition) == 0) return {};
      RequireStep step{graph_.form(condition).shape, std::get<Message>(equation.attributes),
                       load(condition, whole(condition))};
      if (equation.operands.size() > 1) step.indices = load(equation.operands[1], whole(condition));
      return Step{std::move(step)};
    }
    const ValueId result = equation.results[0];
    if (filler_[result] == nullptr) return {};
    Expression store = Builder(*this, result).build(result, whole(result));
    const Equation* anchor = filler_[result]->anchor;
    if (anchor == nullptr) return Step{MapStep{elements(result), std::move(store)}, result};
    const auto load_operand = [&](ValueId operand) {
      return load(operand, operand_access(graph_, *anchor, operand));
    };
    return Step{heavy_work(graph_, *anchor, load_operand, std::move(store)), result};
  }

  const Graph& graph_;
  std::vector<Candidate> elected_;
  std::vector<Candidate*> claimant_;
  std::deque<Sink> sinks_;
  PerValue<std::vector<Use>> uses_;
  /// Whether the value has a buffer, and the expression that fills it.
  PerValue<bool> stored_;
  PerValue<Sink*> filler_;
};

}  // namespace

std::vector<Step> fuse(const Graph& graph, std::vector<Candidate> elected) {
  return Fuser(graph, std::move(elected)).steps();
}

}  // namespace topos::detail
