// Generic fusion. A backward pass follows each step's demands up the program and decides which
// values get a buffer; every other value is computed inside the expression that wants it. A forward
// pass then builds the steps.

#include <algorithm>
#include <deque>
#include <ranges>

#include "core/ops/primitives.hpp"
#include "core/plan/candidate.hpp"
#include "core/plan/heavy.hpp"

namespace topos::detail {
namespace {

using Node = Expression::Node;

/// An expression of a step that is still being decided.
struct Sink {
  /// See LoadOptions.
  bool is_factor = false;
  std::size_t nodes = 1;
  /// For the expression that gives a buffer its value: that buffer.
  std::optional<ValueId> fills;
  /// The equation whose step has this as its epilogue.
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
  Fuser(const Graph& graph, std::span<const Claim> claims)
      : graph_(graph),
        claimant_(graph.program().equations.size()),
        uses_(graph.program().forms.size()),
        stored_(graph.program().forms.size()),
        filler_(graph.program().forms.size()) {
    for (const Claim& claim : claims) {
      for (const EquationIndex index : claim.equations) claimant_[index] = &claim;
    }
    for (const ValueId parameter : graph.program().parameters) stored_[parameter] = true;
    for (const ValueId output : graph.program().outputs) stored_[output] = true;
  }

  std::vector<Step> steps() {
    const std::vector<Equation>& equations = graph_.program().equations;
    for (const Equation& equation : std::views::reverse(equations)) decide(equation);
    std::vector<Step> steps;
    for (const Equation& equation : equations) {
      if (std::optional<Step> step = step_at(equation)) steps.push_back(std::move(*step));
    }
    return steps;
  }

 private:
  std::int64_t elements(ValueId value) const { return graph_.form(value).shape.elements(); }
  Access whole(ValueId value) const { return Access::identity(elements(value)); }
  bool wanted(ValueId value) const {
    return elements(value) > 0 && (stored_[value] || !uses_[value].empty());
  }

  const Claim& claim_of(const Equation& equation) const {
    static const Claim none;
    const Claim* claim = claimant_[graph_.index_of(equation)];
    return claim != nullptr ? *claim : none;
  }

  bool ends_claim(const Equation& equation) const {
    const std::vector<EquationIndex>& claimed = claim_of(equation).equations;
    return !claimed.empty() && claimed.back() == graph_.index_of(equation);
  }

  void demand(ValueId value, Use use) { uses_[value].push_back(std::move(use)); }

  /// Each once. A value may have any number of readers, but each of them has few ways to read it.
  std::vector<Use> take_uses(ValueId value) {
    std::vector<Use> all = std::move(uses_[value]);
    std::ranges::sort(all, {}, &Use::sink);
    std::vector<Use> distinct;
    for (Use& use : all) {
      const auto same_sink = std::ranges::lower_bound(distinct, use.sink, {}, &Use::sink);
      if (std::count(same_sink, distinct.end(), use) == 0) distinct.push_back(std::move(use));
    }
    return distinct;
  }

  Sink* new_sink(Sink sink) { return &sinks_.emplace_back(sink); }

  /// Checks, scans and branches are steps whatever reads them, and have no epilogue.
  bool always_runs(const Equation& equation) const {
    if (equation.family() == Family::require) return elements(equation.operands[0]) > 0;
    return equation.family() == Family::scan || equation.family() == Family::branch;
  }

  /// The step of an equation that cannot be part of an expression.
  Work work_of(const Equation& equation, StepBuilder& builder) const {
    const Claim& claim = claim_of(equation);
    return claim.work ? claim.work(builder) : ordinary_work(equation, builder);
  }

  /// Notes what a step demands.
  class Demands final : public StepBuilder {
   public:
    explicit Demands(Fuser& fuser) : StepBuilder(fuser.graph_), fuser_(fuser) {}

    Expression load(ValueId value, const Access& access, LoadOptions options) override {
      fuser_.demand(value, {fuser_.new_sink({options.is_factor, 1 + options.later_nodes}), access});
      return Expression::result(graph().form(value).dtype);
    }
    ValueId buffer(ValueId value) override {
      fuser_.stored_[graph().storage(value)] = true;
      return graph().storage(value);
    }
    Expression epilogue() override {
      asks_epilogue_ = true;
      return {};
    }
    void also_gives(ValueId value) override { fuser_.stored_[value] = gives_more_ = true; }

    /// An epilogue moves its step to where it ends, which may be after a reader of another result.
    bool takes_epilogue() const { return asks_epilogue_ && !gives_more_; }

   private:
    Fuser& fuser_;
    bool asks_epilogue_ = false, gives_more_ = false;
  };

  void decide(const Equation& equation) {
    const Claim& claim = claim_of(equation);
    const auto gives_wanted = [&](EquationIndex index) {
      return wanted(graph_.equation(index).results[0]);
    };
    if (always_runs(equation)) {
      Demands demands(*this);
      work_of(equation, demands);
    } else if (claim.work) {
      if (ends_claim(equation) && std::ranges::any_of(claim.equations, gives_wanted))
        decide_heavy(equation);
    } else if (equation.results.empty() || !wanted(equation.results[0])) {
      return;
    } else if (is_light(equation.family())) {
      decide_light(equation);
    } else {
      decide_heavy(equation);
    }
  }

  /// Whether a cast ends work that would otherwise be stored in the wider dtype.
  bool narrows_own_work(const Equation& cast) const {
    const ValueId operand = cast.operands[0];
    const Equation* producer = graph_.producer(graph_.storage(operand));
    return size_of(graph_.form(cast.results[0]).dtype) < size_of(graph_.form(operand).dtype) &&
           producer != nullptr &&
           (producer->family() == Family::elementwise || has_epilogue(producer->family()));
  }

  /// Whether it multiplies a value that has other readers, and so a buffer, by a broadcast one.
  /// Reading that buffer costs no more than reading the product would.
  bool scales_shared_value(const Equation& equation) const {
    if (equation.primitive != &kMultiply && equation.primitive != &kStrongMultiply) return false;
    const auto is_broadcast = [&](ValueId value) {
      const auto strides = graph_.source_strides(value);
      if (!strides || strides->size() < 2) return false;
      // One value for each channel, or for each row.
      return std::ranges::count(*strides, 0) + 1 >= std::ssize(*strides) || strides->back() == 0;
    };
    const std::vector<ValueId>& operands = equation.operands;
    const auto fits = [&](ValueId shared, ValueId scale) {
      return graph_.readers(shared).size() > 1 && is_broadcast(scale);
    };
    return fits(operands[0], operands[1]) || fits(operands[1], operands[0]);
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
    if (equation.primitive == &kCast && !narrows_own_work(equation)) return true;
    if (!all([](const Use& use) { return !use.sink->is_factor; })) return false;
    const auto& is_recomputed = claim_of(equation).is_recomputed;
    if (equation.family() == Family::iota || (is_recomputed && is_recomputed(equation)))
      return true;
    return all([](const Use& use) { return !use.access.repeats(); }) &&
           (uses.size() == 1 || scales_shared_value(equation));
  }

  void decide_light(const Equation& equation) {
    const ValueId result = equation.results[0];
    std::vector<Use> uses = take_uses(result);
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
    const std::vector<Use> uses = take_uses(result);
    Demands demands(*this);
    work_of(equation, demands);
    Sink* epilogue =
        demands.takes_epilogue() && !stored_[result] && uses.size() == 1 ? uses[0].sink : nullptr;
    if (epilogue != nullptr && epilogue->fills && epilogue->anchor == nullptr &&
        uses[0].access.is_identity() && elements(*epilogue->fills) == elements(result)) {
      epilogue->anchor = &equation;
    } else {
      stored_[result] = true;
      filler_[result] = new_sink({.fills = result, .anchor = &equation});
    }
  }

  /// Builds one expression, with each value and access computed once.
  class ExpressionBuilder {
   public:
    /// `filling` is computed even though it is stored. `step` learns which patterns it runs.
    ExpressionBuilder(const Fuser& fuser, std::optional<ValueId> filling, Step& step)
        : fuser_(fuser), filling_(filling), step_(step) {}

    Expression build(ValueId value, const Access& access) {
      add(value, access);
      return std::move(expression_);
    }

   private:
    struct Source {
      ValueId value;
      Access access;
      std::size_t node;
    };

    bool is_loaded(ValueId value) const { return fuser_.stored_[value] && value != filling_; }

    std::size_t add(ValueId value, Access access) {
      const Graph& graph = fuser_.graph_;
      while (!is_loaded(value) && graph.producer(value)->family() == Family::view) {
        access = *graph.through(*graph.producer(value), access);
        value = graph.producer(value)->operands[0];
      }
      const auto known = std::ranges::find_if(sources_, [&](const Source& source) {
        return source.value == value && source.access == access;
      });
      if (known != sources_.end()) return known->node;

      Node node{Node::Kind::result, graph.form(value).dtype};
      if (is_loaded(value)) {
        node = {Node::Kind::load, node.dtype, value, access};
      } else {
        const Equation& equation = *graph.producer(value);
        const Claim& claim = fuser_.claim_of(equation);
        if (!claim.work) compute(equation, access, node);
        if (fuser_.ends_claim(equation)) step_.patterns.push_back(claim.name);
      }
      // Work that was written twice meets here.
      std::vector<Node>& nodes = expression_.nodes;
      const std::size_t place = std::ranges::find(nodes, node) - nodes.begin();
      if (place == nodes.size()) nodes.push_back(std::move(node));
      sources_.push_back({value, std::move(access), place});
      return place;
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
    Step& step_;
    Expression expression_;
    std::vector<Source> sources_;
  };

  /// Gives a step its expressions, once it is known what is stored.
  class Supplies final : public StepBuilder {
   public:
    Supplies(const Fuser& fuser, Step& step, Expression epilogue)
        : StepBuilder(fuser.graph_), fuser_(fuser), step_(step), epilogue_(std::move(epilogue)) {}

    Expression load(ValueId value, const Access& access, LoadOptions /*options*/) override {
      return ExpressionBuilder(fuser_, std::nullopt, step_).build(value, access);
    }
    ValueId buffer(ValueId value) override { return graph().storage(value); }
    Expression epilogue() override { return std::move(epilogue_); }
    void also_gives(ValueId value) override { step_.results.push_back(value); }

   private:
    const Fuser& fuser_;
    Step& step_;
    Expression epilogue_;
  };

  std::optional<Step> step_at(const Equation& equation) const {
    Step step;
    if (always_runs(equation)) {
      Supplies supplies(*this, step, {});
      step.work = work_of(equation, supplies);
      return step;
    }
    if (equation.results.empty() || filler_[equation.results[0]] == nullptr) return {};
    const ValueId result = equation.results[0];
    step.results = {result};
    Expression value = ExpressionBuilder(*this, result, step).build(result, whole(result));
    if (const Equation* anchor = filler_[result]->anchor) {
      Supplies supplies(*this, step, std::move(value));
      step.work = work_of(*anchor, supplies);
    } else {
      step.work = MapStep{elements(result), std::move(value)};
    }
    return step;
  }

  const Graph& graph_;
  std::vector<const Claim*> claimant_;
  std::deque<Sink> sinks_;
  PerValue<std::vector<Use>> uses_;
  /// Whether the value has a buffer, and the expression that fills it.
  PerValue<bool> stored_;
  PerValue<Sink*> filler_;
};

}  // namespace

std::vector<Step> fuse(const Graph& graph, std::span<const Claim> claims) {
  return Fuser(graph, claims).steps();
}

}  // namespace topos::detail
