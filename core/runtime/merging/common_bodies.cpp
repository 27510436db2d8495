// A loop or branch that is written twice seldom keeps equal bodies: pruning leaves each what its
// own readers need, and a derivative adds residuals. So the bodies are merged side by side.

#include <algorithm>
#include <ranges>

#include "core/program/construct_rules.hpp"
#include "core/program/items.hpp"
#include "core/program/placing.hpp"
#include "core/runtime/merging/common_work.hpp"

namespace topos::detail {
namespace {

/// In the order of a scan's operands and results. A branch's results count as rows.
enum class Role : std::uint8_t { captured, carry, row };

/// The operands or results of both equations, with the first one's first.
struct Ports {
  std::vector<ValueId> values;
  std::vector<Role> roles;

  void add(std::span<const ValueId> more, std::size_t captured, std::size_t carries) {
    values.insert(values.end(), more.begin(), more.end());
    roles.insert(roles.end(), captured, Role::captured);
    roles.insert(roles.end(), carries, Role::carry);
    roles.resize(values.size(), Role::row);
  }

  template <class T>
  std::vector<T> by_role(const std::vector<T>& items) const {
    std::vector<T> sorted;
    for (const Role role : {Role::captured, Role::carry, Role::row}) {
      for (std::size_t i = 0; i < items.size(); ++i) {
        if (roles[i] == role) sorted.push_back(items[i]);
      }
    }
    return sorted;
  }
};

class Joiner {
 public:
  Joiner(const Equation& first, const Equation& later, FunctionRef<ValueId(ValueId)> number,
         Budget& budget)
      : first_(first), later_(later), budget_(budget) {
    add_ports(first);
    add_ports(later);
    std::vector<std::pair<Role, ValueId>> keys;
    keys.reserve(operands_.values.size());
    for (const ValueId value : operands_.values)
      keys.emplace_back(operands_.roles[keys.size()], number(value));
    // Carries that start equal are taken to stay so, until a step tells them apart.
    equal_operands_ = aliases_among(keys);
    while (splits_carries()) continue;
  }

  std::optional<Joint> joint(const PerValue<Form>& forms) && {
    // A check that only the later one makes would be reported before those between the two.
    if (adds_effect_) return std::nullopt;
    Joint joint{first_};
    Equation& equation = joint.equation;
    const std::size_t own = first_.results.size();
    equation.operands = operands_.by_role(operands_.values);
    equation.results = results_.by_role(results_.values);
    if (const auto control = Operands(first_).control) equation.operands.push_back(*control);
    if (auto* scan = std::get_if<Scan>(&equation.attributes)) {
      if (scan->trip.extent == Extent::guarded && equal_results_[own] != 0) return std::nullopt;
      const auto& other = std::get<Scan>(later_.attributes);
      scan->captured += other.captured;
      scan->carries += other.carries;
      scan->sliced += other.sliced;
    } else {
      std::get<Bodies>(equation.attributes).captured = operands_.values.size();
    }
    std::ranges::transform(bodies_, bodies_of(equation.attributes).begin(), [&](Program& body) {
      body.parameters = operands_.by_role(body.parameters);
      body.outputs = results_.by_role(body.outputs);
      return std::make_shared<const Program>(std::move(body));
    });

    Flags wanted(own, true);
    for (const std::size_t equal : equal_results_ | std::views::drop(own)) {
      // Values that are equal may yet be placed differently.
      if (forms[results_.values[equal]] != forms[results_.values[wanted.size()]])
        return std::nullopt;
      wanted.push_back(equal == wanted.size());
      joint.later_results.push_back(results_.values[equal]);
    }
    equation.primitive->construct->narrow(equation, results_.by_role(wanted));
    return joint;
  }

 private:
  /// Its positions in `operands_` and `results_`.
  struct Carry {
    std::size_t operand, result;
  };

  void add_ports(const Equation& equation) {
    const Operands operands(equation);
    for (std::size_t i = 0; i < operands.carries; ++i)
      carries_.push_back(
          {operands_.values.size() + operands.captured + i, results_.values.size() + i});
    operands_.add(operands.given, operands.captured, operands.carries);
    results_.add(equation.results, 0, operands.carries);
  }

  /// Merges the bodies. They are wrong if it finds that some carries were wrongly taken as equal.
  bool splits_carries() {
    std::vector<std::vector<std::size_t>> keys(results_.values.size());
    bodies_.clear();
    adds_effect_ = false;
    for (const ProgramRef& own : bodies_of(first_.attributes)) {
      Merged merged = merge(side_by_side(bodies_.size()), {}, budget_);
      for (std::size_t i = 0; i < keys.size(); ++i) keys[i].push_back(index_of(merged.numbers[i]));
      adds_effect_ |= merged.last_effect >= own->equations.size();
      bodies_.push_back(std::move(merged.program));
    }
    const Aliases assumed = equal_operands_;
    for (const Carry& carry : carries_) keys[carry.result].push_back(assumed[carry.operand]);
    equal_results_ = aliases_among(keys);
    for (const Carry& carry : carries_) {
      equal_operands_[carry.operand] =
          std::ranges::find(carries_, equal_results_[carry.result], &Carry::result)->operand;
    }
    return equal_operands_ != assumed;
  }

  /// Of parameters that are equal, only the first is read.
  Program side_by_side(std::size_t position) const {
    Program both;
    for (const Equation* equation : {&first_, &later_}) {
      const Program& body = *bodies_of(equation->attributes)[position];
      std::vector<ValueId> arguments;
      for (const Form& form : parameter_forms(body)) {
        both.parameters.push_back(both.forms.add(form));
        arguments.push_back(both.parameters[equal_operands_[both.parameters.size() - 1]]);
      }
      for (const ValueId output : append(both, body, arguments)) both.outputs.push_back(output);
    }
    return both;
  }

  const Equation &first_, &later_;
  Budget& budget_;
  Ports operands_, results_;
  std::vector<Carry> carries_;
  Aliases equal_operands_, equal_results_;
  std::vector<Program> bodies_;
  bool adds_effect_ = false;
};

/// The most elements in one of the first `count` outputs of its body.
std::int64_t widest(const Equation& equation, std::size_t count) {
  std::int64_t elements = 0;
  for (const Form& form : output_forms(*bodies_of(equation.attributes)[0])) {
    if (count-- == 0) break;
    elements = std::max(elements, form.shape.elements());
  }
  return elements;
}

/// How many equations of its bodies compute something that cannot be fused.
std::ptrdiff_t heavy_work(const Equation& equation) {
  const auto is_heavy = [](const Equation& inner) {
    return !can_fuse(inner) && !inner.results.empty();
  };
  std::ptrdiff_t count = 0;
  for (const ProgramRef& body : bodies_of(equation.attributes))
    count += std::ranges::count_if(body->equations, is_heavy);
  return count;
}

}  // namespace

std::optional<Joint> join(const Equation& first, const Equation& later, const PerValue<Form>& forms,
                          FunctionRef<ValueId(ValueId)> number, Budget& budget) {
  const auto devices = [&](const Equation& equation) {
    return common_devices(equation.primitive->name, items_of(forms, equation.operands));
  };
  if (devices(first) != devices(later)) return std::nullopt;
  std::optional<Joint> joint = Joiner(first, later, number, budget).joint(forms);
  if (!joint) return std::nullopt;

  const auto is_shared = [&](ValueId x) { return std::ranges::count(first.results, x) > 0; };
  const auto [less, more] = std::minmax({heavy_work(first), heavy_work(later)});
  const bool repeats = heavy_work(joint->equation) <= more &&
                       (less > 0 || std::ranges::any_of(joint->later_results, is_shared));
  std::int64_t shared = 0;
  for (const ValueId carry : std::span(joint->later_results).first(Operands(later).carries)) {
    if (is_shared(carry)) shared = std::max(shared, forms[carry].shape.elements());
  }
  // A common clock does not make two loops one recurrence. An elementwise loop is one kernel, whose
  // lanes a partner of another width would spoil.
  const bool shares_state =
      less > 0 ? shared >= std::min(widest(first, Operands(first).carries),
                                    widest(later, Operands(later).carries))
               : first.family() == Family::branch ||
                     shared >= widest(joint->equation, joint->equation.results.size());
  return shares_state && repeats ? joint : std::nullopt;
}

}  // namespace topos::detail
