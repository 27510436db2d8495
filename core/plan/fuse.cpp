// Generic fusion. A backward pass follows each step's demands up the program and decides which
// values get a buffer; every other value is computed inside the expression that wants it.

#include <algorithm>
#include <array>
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

/// The padded factors of a product, by operand. A factor with no padding is an ordinary view.
std::array<const Unfolded*, 2> padded_factors(const WindowProduct* product) {
  const auto padded = [](const std::optional<Unfolded>& factor) {
    return factor && factor->fill ? &*factor : nullptr;
  };
  if (product == nullptr) return {};
  return {padded(product->left), padded(product->right)};
}

class Fuser {
 public:
  Fuser(const Graph& graph, std::vector<Candidate> elected, std::map<EquationIndex, Step> control)
      : graph_(graph),
        elected_(std::move(elected)),
        control_(std::move(control)),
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

  Candidate* claimant(const Equation& equation) const {
    return claimant_[graph_.index_of(equation)];
  }

  /// The elected structure that claims `equation`, if it is a `Structure`.
  template <class Structure>
  Structure* claim(const Equation& equation) const {
    Candidate* candidate = claimant(equation);
    return candidate != nullptr ? std::get_if<Structure>(&candidate->structure) : nullptr;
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

  bool ends_wanted_candidate(EquationIndex index) const {
    return index == claimant_[index]->equations.back() && wanted(claimant_[index]->root);
  }

  void decide(EquationIndex index) {
    const Equation& equation = graph_.equation(index);
    if (const ChainStep* chain = claim<ChainStep>(equation)) {
      if (!ends_wanted_candidate(index)) return;
      stored_[claimant_[index]->root] = true;
      for (const ValueId value : reads({*chain})) stored_[value] = true;
    } else if (control_.contains(index)) {
      for (const ValueId value : reads(control_[index])) stored_[value] = true;
      for (const ValueId value : equation.results) stored_[value] = true;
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

  /// True in training, and for an argument, as when the statistics came from several devices.
  bool has_stored_input(const Candidate& candidate, const BatchNorm& norm) const {
    const ValueId input = graph_.producer(norm.centred)->operands[0];
    return candidate.pattern == FusedPattern::batch_norm_training ||
           graph_.producer(graph_.storage(input)) == nullptr;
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
    if (!all([](const Use& use) { return !use.sink->cheap_only; })) return false;
    const BatchNorm* norm = claim<BatchNorm>(equation);
    if (norm != nullptr && norm->centred == equation.results[0]) return true;
    // Its input costs no more to read than its result would.
    if (norm != nullptr && has_stored_input(*claimant(equation), *norm)) return true;
    if (equation.family() == Family::iota) return true;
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
    Sink* epilogue = has_epilogue(equation.family()) && !stored_[result] && uses.size() == 1
                         ? uses[0].sink
                         : nullptr;
    if (epilogue != nullptr && epilogue->fills && epilogue->anchor == nullptr &&
        uses[0].access.is_identity() && elements(*epilogue->fills) == elements(result)) {
      epilogue->anchor = &equation;
    } else {
      stored_[result] = true;
      filler_[result] = new_sink({.fills = result, .anchor = &equation});
    }

    if (const ReduceWindow* pool = claim<ReduceWindow>(equation))
      return demand_image(pool->windows, pool->follows_product);
    const WindowFold* fold = claim<WindowFold>(equation);
    if (fold == nullptr) return demand_operands(equation);
    if (fold->product != nullptr) return demand_operands(*fold->product);
    demand(fold->folds.back()->operands[0], {new_sink({}), fold_access(graph_, fold->folds)});
  }

  void demand_operands(const Equation& equation) {
    const auto padded = padded_factors(claim<WindowProduct>(equation));
    for (std::size_t i = 0; i < equation.operands.size(); ++i) {
      const ValueId operand = equation.operands[i];
      if (equation.family() == Family::sparse_matmul ||
          equation.family() == Family::sampled_matmul || equation.family() == Family::circuit) {
        stored_[graph_.storage(operand)] = true;
      } else if (i < padded.size() && padded[i] != nullptr) {
        demand_image(*padded[i], /*in_buffer=*/true);
      } else {
        demand(operand, {new_sink({.cheap_only = equation.family() == Family::matmul}),
                         operand_access(graph_, equation, operand)});
      }
    }
  }

  void demand_image(const Unfolded& unfolded, bool in_buffer) {
    if (in_buffer) stored_[graph_.storage(unfolded.image)] = true;
    for (const std::optional<ValueId> value : {std::optional(unfolded.image), unfolded.fill}) {
      if (value) demand(*value, {new_sink({.nodes = 1 + unfolded.casts.size()}), whole(*value)});
    }
  }

  /// Builds one expression, with each value and access computed once.
  class Builder {
   public:
    /// `filling` is computed even though it is stored. `step` learns which patterns it runs.
    Builder(const Fuser& fuser, std::optional<ValueId> filling, Step& step)
        : fuser_(fuser), filling_(filling), step_(step) {}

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
        const Candidate* candidate = fuser_.claimant(*graph.producer(value));
        if (candidate != nullptr && candidate->root == value)
          step_.patterns.push_back(candidate->pattern);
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
    Step& step_;
    Expression expression_;
    std::vector<std::pair<ValueId, Access>> sources_;
  };

  Expression load(ValueId value, const Access& access, Step& step) const {
    return Builder(*this, std::nullopt, step).build(value, access);
  }

  /// The image of `unfolded`, and its patches with their fill.
  std::pair<Expression, Patches> load(const Unfolded& unfolded, Step& step) const {
    const auto with_casts = [&](ValueId value) {
      Expression expression = load(value, whole(value), step);
      for (const DType dtype : unfolded.casts) {
        expression.nodes.push_back({.kind = Node::Kind::apply,
                                    .dtype = dtype,
                                    .primitive = &kCast,
                                    .operands = {expression.nodes.size() - 1}});
      }
      return expression;
    };
    Patches patches = unfolded.patches;
    if (unfolded.fill) patches.fill = with_casts(*unfolded.fill);
    return {with_casts(unfolded.image), std::move(patches)};
  }

  void add_work(const Equation& anchor, Expression epilogue, Step& step) const {
    if (const ReduceWindow* pool = claim<ReduceWindow>(anchor)) {
      auto [image, patches] = load(pool->windows, step);
      step.work = ReduceWindowStep{std::get<Reduction>(anchor.attributes).combine,
                                   pool->outputs,
                                   pool->taps,
                                   std::move(image),
                                   std::move(patches),
                                   std::move(epilogue)};
    } else if (const WindowFold* fold = claim<WindowFold>(anchor)) {
      FoldStep work = fold_step(graph_, fold->folds);
      if (fold->product != nullptr) {
        add_own_work(*fold->product, std::move(epilogue), step);
        work.terms = std::get<MatmulStep>(std::move(step.work));
      } else {
        work.terms = load(fold->folds.back()->operands[0], fold_access(graph_, fold->folds), step);
      }
      step.work = std::move(work);
    } else {
      add_own_work(anchor, std::move(epilogue), step);
    }
  }

  void add_own_work(const Equation& anchor, Expression epilogue, Step& step) const {
    const auto padded = padded_factors(claim<WindowProduct>(anchor));
    std::array<std::optional<Patches>, 2> patches;
    const auto load_operand = [&](std::size_t i) {
      const ValueId operand = anchor.operands[i];
      if (i >= padded.size() || padded[i] == nullptr)
        return load(operand, operand_access(graph_, anchor, operand), step);
      auto [image, found] = load(*padded[i], step);
      patches[i] = std::move(found);
      return image;
    };
    step.work = heavy_work(graph_, anchor, load_operand, std::move(epilogue));
    if (auto* product = std::get_if<MatmulStep>(&step.work)) {
      product->left_patches = std::move(patches[0]);
      product->right_patches = std::move(patches[1]);
    }
  }

  std::optional<Step> step_at(EquationIndex index) {
    const Equation& equation = graph_.equation(index);
    if (ChainStep* chain = claim<ChainStep>(equation)) {
      if (!ends_wanted_candidate(index)) return {};
      return Step{std::move(*chain), claimant_[index]->root, {FusedPattern::sparse_chain}};
    }
    if (control_.contains(index)) return std::move(control_[index]);
    Step step;
    if (equation.family() == Family::require) {
      const ValueId condition = equation.operands[0];
      if (elements(condition) == 0) return {};
      RequireStep check{graph_.form(condition).shape, std::get<Message>(equation.attributes),
                        load(condition, whole(condition), step)};
      if (equation.operands.size() > 1)
        check.indices = load(equation.operands[1], whole(condition), step);
      step.work = std::move(check);
      return step;
    }
    const ValueId result = equation.results[0];
    if (filler_[result] == nullptr) return {};
    step.result = result;
    Expression epilogue = Builder(*this, result, step).build(result, whole(result));
    if (const Equation* anchor = filler_[result]->anchor) {
      add_work(*anchor, std::move(epilogue), step);
    } else {
      step.work = MapStep{elements(result), std::move(epilogue)};
    }
    return step;
  }

  const Graph& graph_;
  std::vector<Candidate> elected_;
  std::map<EquationIndex, Step> control_;
  std::vector<Candidate*> claimant_;
  std::deque<Sink> sinks_;
  PerValue<std::vector<Use>> uses_;
  /// Whether the value has a buffer, and the expression that fills it.
  PerValue<bool> stored_;
  PerValue<Sink*> filler_;
};

}  // namespace

std::vector<Step> fuse(const Graph& graph, std::vector<Candidate> elected,
                       std::map<EquationIndex, Step> control) {
  return Fuser(graph, std::move(elected), std::move(control)).steps();
}

}  // namespace topos::detail
