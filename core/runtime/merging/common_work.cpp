// Common-subexpression elimination, by value numbering. Every value gets the number of the first
// that is computed in the same way from values of the same numbers.
//
// Merging two values has a price: the survivor may need a buffer, and for longer. So elementwise
// work and views are left to be fused into each reader, unless a buffer holds them in any case. A
// backward pass repeats cheap work to save memory, and that is not undone. Nor is a `remat`.

#include "core/runtime/merging/common_work.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/program/structure.hpp"
#include "core/program/verify.hpp"
#include "core/runtime/compiled.hpp"
#include "core/runtime/merging/kept_equations.hpp"
#include "core/tensor/hash.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "core/transforms/buffered.hpp"

namespace topos::detail {
namespace {

constexpr Budget kLeastBudget = 10'000, kBudgetPerEquation = 16;
constexpr double kNegligibleBytes = 1 << 20;

/// Each use of a C++ number makes a constant of its own, so scalars on the host are compared by
/// their bytes. Weights are not, so that their values never decide a kernel.
Aliases equal_constants(const std::vector<Tensor>& constants) {
  std::vector<std::tuple<const TensorState*, DType, std::string_view>> keys;
  for (const Tensor& constant : constants) {
    const TensorState& state = Handles::state(constant);
    const auto* data = std::get_if<Data>(&state.content);
    if (data == nullptr || data->device || constant.rank() > 0) {
      keys.emplace_back(&state, DType{}, "");
    } else {
      const std::string_view bytes(host_buffer(constant)->data<char>(), state.form.bytes());
      keys.emplace_back(nullptr, state.form.dtype, bytes);
    }
  }
  return aliases_among(keys);
}

/// An estimate, before fusion, of the most that its equations' results take at once.
double peak_bytes(const Program& program) {
  PerValue<bool> is_live(program.forms.size());
  PerValue<double> bytes(program.forms.size());
  for (const Equation& equation : program.equations) {
    for (const ValueId result : equation.results) {
      const Form& form = program.forms[result];
      const double own = form.is_pattern() ? 0 : static_cast<double>(form.bytes());
      // A view stands for its base.
      bytes[result] =
          equation.family() == Family::view ? std::min(own, bytes[equation.operands[0]]) : own;
    }
  }
  double live = 0, peak = 0;
  const auto read = [&](ValueId value) {
    live += is_live[value] ? 0 : bytes[value];
    is_live[value] = true;
  };
  std::ranges::for_each(program.outputs, read);
  for (const Equation& equation : std::views::reverse(program.equations)) {
    std::ranges::for_each(equation.operands, read);
    peak = std::max(peak, live);
    for (const ValueId result : equation.results) live -= is_live[result] ? bytes[result] : 0;
  }
  return peak;
}

class Merger {
 public:
  /// An equation merges with none that stands more than `reach` before it.
  Merger(const Program& program, const Aliases& aliases, std::size_t reach, Budget& budget)
      : program_(program),
        reach_(reach),
        budget_(budget),
        graph_(program),
        merged_{program.forms, program.parameters, program.constants},
        buffered_(buffered_values(program)),
        values_(program.forms.size()) {
    for (std::size_t i = 0; i < program.parameters.size(); ++i) {
      const ValueId own = program.parameters[i];
      const ValueId first = program.parameters[i < aliases.size() ? aliases[i] : i];
      values_[own] = {.number = program.forms[first] == program.forms[own] ? first : own,
                      .name = own,
                      .is_scalar_parameter = program.forms[own].shape.rank() == 0};
    }
  }

  Merged merged() && {
    budget_ -= std::ssize(program_.equations);
    for (std::size_t i = 0; i < program_.equations.size(); ++i) add(i);
    merged_.equations = std::move(kept_).in_order();
    for (const ValueId output : program_.outputs) merged_.outputs.push_back(values_[output].name);
    return {without_dead_equations(std::move(merged_)), numbers_of(program_.outputs), last_effect_};
  }

 private:
  struct Known {
    /// The first value that is equal to it, and the one that its readers will read.
    ValueId number{}, name{};
    /// Or a view of one.
    bool is_scalar_parameter = false;
    /// Whether it repeats costly work, or what follows that. No backward pass does so on purpose.
    bool is_costly_copy = false;
  };

  struct First {
    const Equation* equation;
    std::size_t index;
  };

  std::size_t oldest_for(std::size_t index) const { return index - std::min(index, reach_); }
  ValueId number_of(ValueId value) const { return values_[value].number; }
  std::vector<ValueId> numbers_of(std::span<const ValueId> values) const {
    return map_to_vector(values, [&](ValueId value) { return number_of(value); });
  }

  void add(std::size_t index) {
    Equation equation = with_merged_bodies(program_.equations[index]);
    const std::uint64_t hash = hash_of(equation);
    const Equation* const first = first_like(equation, hash, oldest_for(index));
    const bool has_bodies = !bodies_of(equation.attributes).empty();
    if (first == nullptr && has_bodies && joins_earlier(equation, hash, index)) return;
    const bool fuses = can_fuse(equation);
    const bool is_costly_copy = first != nullptr && (!fuses || follows_costly_copy(equation));
    const bool merges = first != nullptr && (!fuses || pays_to_merge(equation, *first, index));
    const bool is_view = equation.family() == Family::view;
    for (std::size_t k = 0; k < equation.results.size(); ++k) {
      Known& value = values_[equation.results[k]];
      value.number = (first != nullptr ? *first : equation).results[k];
      value.name = merges ? value.number : equation.results[k];
      value.is_costly_copy = is_costly_copy;
      value.is_scalar_parameter = is_view && values_[equation.operands[0]].is_scalar_parameter;
    }
    if (merges) return;
    for (std::size_t k = 0; k < equation.operands.size(); ++k) {
      // A copy that stays reads the first one's scalars, so a step that gets both sees them as one.
      const Known& operand = values_[equation.operands[k]];
      const bool follows = first != nullptr && !is_view && operand.is_scalar_parameter;
      equation.operands[k] = follows ? first->operands[k] : operand.name;
    }
    if (has_effect(equation)) last_effect_ = index;
    const Equation& kept = kept_.add(std::move(equation), index);
    if (first == nullptr && !has_bodies) firsts_.emplace(hash, First{&kept, index});
  }

  /// Enters the loop or branch among the first ones as it is now, whatever joins it later.
  bool joins_earlier(const Equation& equation, std::uint64_t hash, std::size_t index) {
    Equation& original = originals_.emplace_back(equation);
    firsts_.emplace(hash, First{&original, index});
    const std::optional<std::vector<ValueId>> holders =
        kept_.join_earlier(equation, oldest_for(index), budget_);
    if (!holders) return false;
    original.results = *holders;
    for (std::size_t k = 0; k < holders->size(); ++k) {
      const ValueId own = equation.results[k], holder = (*holders)[k];
      values_[own] = {.number = holder, .name = holder, .is_costly_copy = holder != own};
    }
    return true;
  }

  Equation with_merged_bodies(Equation equation) const {
    const std::span<ProgramRef> bodies = bodies_of(equation.attributes);
    if (bodies.empty()) return equation;
    const Operands operands(equation);
    const Aliases aliases = aliases_among(numbers_of(operands.given.first(operands.captured)));
    for (ProgramRef& body : bodies)
      body = std::make_shared<const Program>(merge(*body, aliases, budget_).program);
    return equation;
  }

  std::uint64_t hash_of(const Equation& equation) const {
    std::vector<ValueId> numbers = numbers_of(equation.operands);
    if (equation.primitive->commutes) std::ranges::sort(numbers);
    std::uint64_t hash =
        chained(hash_of_operation(equation, program_.forms), equation.recomputation);
    for (const ValueId operand : numbers) hash = chained(hash, index_of(operand));
    return hash;
  }

  /// The first equation that does the same, or null. Operands that commute are put in its order.
  const Equation* first_like(Equation& equation, std::uint64_t hash, std::size_t oldest) const {
    const auto number = [&](ValueId value) { return number_of(value); };
    const auto form = [&](ValueId value) -> const Form& { return program_.forms[value]; };
    for (auto [seen, end] = firsts_.equal_range(hash); seen != end; ++seen) {
      if (seen->second.index < oldest) continue;
      const Equation& other = *seen->second.equation;
      if (other.recomputation != equation.recomputation || !same_operation(other, equation) ||
          !std::ranges::equal(other.results, equation.results, {}, form, form)) {
        continue;
      }
      std::vector<ValueId> operands = equation.operands;
      if (equation.primitive->commutes && number(operands[0]) != number(other.operands[0]))
        std::ranges::reverse(operands);
      if (!std::ranges::equal(other.operands, operands, {}, number, number)) continue;
      equation.operands = std::move(operands);
      return &other;
    }
    return nullptr;
  }

  bool follows_costly_copy(const Equation& equation) const {
    const auto elements = [&](ValueId value) { return program_.forms[value].shape.elements(); };
    return equation.primitive->is_costly ||
           std::ranges::any_of(equation.operands, [&](ValueId operand) {
             return values_[operand].is_costly_copy &&
                    elements(operand) >= elements(equation.results[0]);
           });
  }

  /// Whether one buffer would do for two, or one that lives on in any case for a repetition.
  bool pays_to_merge(const Equation& equation, const Equation& first, EquationIndex index) const {
    const ValueId earlier = first.results[0];
    const ValueId later = equation.results[0];
    if (only_rearranges(equation, program_.forms))
      return graph_.is_output(earlier) && graph_.is_output(later);
    if (follows_costly_copy(equation)) {
      const auto is_stored = [&](ValueId value) {
        return buffered_[value] || !graph_.is_private(value);
      };
      return is_stored(earlier) || is_stored(later);
    }
    const std::vector<EquationIndex>& readers = graph_.readers(earlier);
    return buffered_[earlier] && (buffered_[later] || graph_.is_output(earlier) ||
                                  (!readers.empty() && readers.back() > index));
  }

  const Program& program_;
  std::size_t reach_;
  Budget& budget_;
  Graph graph_;
  Program merged_;
  PerValue<bool> buffered_;
  PerValue<Known> values_;
  KeptEquations kept_{program_.forms, [this](ValueId value) { return number_of(value); }};
  std::deque<Equation> originals_;
  /// By hash.
  std::unordered_multimap<std::uint64_t, First> firsts_;
  std::optional<std::size_t> last_effect_;
};

}  // namespace

Merged merge(const Program& program, const Aliases& aliases, Budget& budget) {
  // Work that is repeated far apart keeps its results alive in between. When every micro-batch's
  // loss precedes the first gradient, that is all of their activations.
  const double most_bytes = 2 * peak_bytes(program) + kNegligibleBytes;
  for (std::size_t reach = program.equations.size();; reach /= 2) {
    Merged merged = Merger(program, aliases, reach, budget).merged();
    if (reach == 0 || peak_bytes(merged.program) <= most_bytes) return merged;
  }
}

ClosedProgram without_common_work(const ClosedProgram& closed, bool compares_constants) {
  const Aliases aliases = compares_constants ? equal_constants(closed.constants) : Aliases();
  // Trial joins would otherwise take time that is exponential in the depth of nesting.
  Budget budget = kLeastBudget;
  find_within(closed.program->equations, [&](const Equation&) {
    budget += kBudgetPerEquation;
    return false;
  });
  Program merged = merge(*closed.program, aliases, budget).program;
  return prune({made_by("merging common work", std::move(merged)), closed.constants});
}

}  // namespace topos::detail
