// Common-subexpression elimination, by value numbering. Every value gets the number of the first
// that is computed in the same way from values of the same numbers.
//
// Merging two values has a price: the survivor may need a buffer, and for longer. So elementwise
// work and views are left to be fused into each reader, unless a buffer holds them in any case. A
// backward pass repeats cheap work to save memory, and that is not undone. Nor is a `remat`.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/plan/graph.hpp"
#include "core/program/structure.hpp"
#include "core/program/verify.hpp"
#include "core/runtime/compiled.hpp"
#include "core/tensor/hash.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "core/transforms/buffered.hpp"

namespace topos::detail {
namespace {

/// For each of the first parameters of a program, the position of the first that is equal to it.
using Aliases = std::vector<std::size_t>;

template <class Key>
Aliases aliases_among(const std::vector<Key>& keys) {
  std::map<Key, std::size_t> firsts;
  Aliases aliases;
  for (const Key& key : keys)
    aliases.push_back(firsts.try_emplace(key, aliases.size()).first->second);
  return aliases;
}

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

class Merger {
 public:
  Merger(const Program& program, const Aliases& aliases)
      : program_(program),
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

  Program merged() && {
    for (std::size_t i = 0; i < program_.equations.size(); ++i) add(i);
    for (const ValueId output : program_.outputs) merged_.outputs.push_back(values_[output].name);
    return without_dead_equations(std::move(merged_));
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

  void add(std::size_t index) {
    Equation equation = with_merged_bodies(program_.equations[index]);
    const Equation* const first = first_like(equation);
    const bool can_fuse = is_light(equation.family()) || equation.family() == Family::pad;
    const bool is_costly_copy = first != nullptr && (!can_fuse || follows_costly_copy(equation));
    const bool merges = first != nullptr && (!can_fuse || pays_to_merge(equation, *first, index));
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
    merged_.equations.push_back(std::move(equation));
  }

  Equation with_merged_bodies(Equation equation) const {
    const std::span<ProgramRef> bodies = bodies_of(equation.attributes);
    if (bodies.empty()) return equation;
    const auto* scan = std::get_if<Scan>(&equation.attributes);
    std::vector<ValueId> captured = equation.operands;
    captured.resize(scan != nullptr ? scan->captured
                                    : std::get<Bodies>(equation.attributes).captured);
    for (ValueId& value : captured) value = values_[value].number;
    for (ProgramRef& body : bodies)
      body = std::make_shared<const Program>(Merger(*body, aliases_among(captured)).merged());
    return equation;
  }

  /// The first equation that does the same, or null if this, the next to be kept, is the first.
  /// Operands that commute are put in that one's order.
  const Equation* first_like(Equation& equation) {
    const auto number = [&](ValueId value) { return values_[value].number; };
    const auto form = [&](ValueId value) -> const Form& { return program_.forms[value]; };
    const bool commutes = equation.primitive->commutes;
    std::vector<ValueId> numbers = map_to_vector(equation.operands, number);
    if (commutes) std::ranges::sort(numbers);
    std::uint64_t hash =
        chained(hash_of_operation(equation, program_.forms), equation.recomputation);
    for (const ValueId operand : numbers) hash = chained(hash, index_of(operand));
    for (auto [seen, end] = firsts_.equal_range(hash); seen != end; ++seen) {
      const Equation& other = merged_.equations[seen->second];
      if (other.recomputation != equation.recomputation || !same_operation(other, equation) ||
          !std::ranges::equal(other.results, equation.results, {}, form, form)) {
        continue;
      }
      std::vector<ValueId> operands = equation.operands;
      if (commutes && number(operands[0]) != number(other.operands[0]))
        std::ranges::reverse(operands);
      if (!std::ranges::equal(other.operands, operands, {}, number, number)) continue;
      equation.operands = std::move(operands);
      return &other;
    }
    firsts_.emplace(hash, merged_.equations.size());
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
  Graph graph_;
  Program merged_;
  PerValue<bool> buffered_;
  PerValue<Known> values_;
  /// Positions in `merged_`, by hash.
  std::unordered_multimap<std::uint64_t, std::size_t> firsts_;
};

}  // namespace

ClosedProgram without_common_work(const ClosedProgram& closed, bool compares_constants) {
  const Aliases aliases = compares_constants ? equal_constants(closed.constants) : Aliases();
  Program merged = Merger(*closed.program, aliases).merged();
  return prune({made_by("merging common work", std::move(merged)), closed.constants});
}

}  // namespace topos::detail
