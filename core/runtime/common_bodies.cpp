// A loop or branch that is written twice seldom keeps equal bodies: pruning leaves each what its
// own readers need, and a derivative adds residuals. So the bodies are put side by side, and
// merged.

#include <algorithm>
#include <ranges>

#include "core/program/construct_rules.hpp"
#include "core/program/items.hpp"
#include "core/program/placing.hpp"
#include "core/runtime/common_work.hpp"

namespace topos::detail {
namespace {

/// In the order of a scan's operands and results. A branch's results count as rows.
enum class Role : std::uint8_t { captured, carry, row };

/// The operands or results of both equations, with the first one's first.
struct Ports {
  std::vector<ValueId> values;
  std::vector<Role> roles;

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

/// Values that are equal may yet be sharded differently.
bool lie_alike(const std::vector<Form>& forms, const Aliases& aliases) {
  return std::ranges::equal(forms, aliases, {}, {}, [&](std::size_t i) { return forms[i]; });
}

class Joiner {
 public:
  Joiner(const Equation& first, const Equation& later, FunctionRef<ValueId(ValueId)> number)
      : first_(first), later_(later) {
    add_ports(first);
    add_ports(later);
    std::vector<std::pair<Role, ValueId>> keys;
    for (const ValueId value : operands_.values)
      keys.emplace_back(operands_.roles[keys.size()], number(value));
    // Carries that start equal are taken to stay so, until a step tells them apart.
    equal_operands_ = aliases_among(keys);
    while (merge_bodies()) continue;
  }

  std::optional<Joint> joint(const PerValue<Form>& forms) && {
    if (!lie_alike(items_of(forms, results_.values), equal_results_) ||
        !lie_alike(parameter_forms(bodies_[0]), equal_operands_)) {
      return std::nullopt;
    }
    Joint joint{first_};
    Equation& equation = joint.equation;
    const std::size_t own = first_.results.size();
    equation.operands = operands_.by_role(operands_.values);
    equation.results = results_.by_role(results_.values);
    if (first_.operands.size() > bodies_of(first_.attributes)[0]->parameters.size())
      equation.operands.push_back(first_.operands.back());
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
      wanted.push_back(equal == wanted.size());
      joint.later_results.push_back(results_.values[equal]);
    }
    equation.primitive->construct->narrow(equation, results_.by_role(wanted));
    return joint;
  }

 private:
  void add_ports(const Equation& equation) {
    const auto* scan = std::get_if<Scan>(&equation.attributes);
    const std::size_t taken = bodies_of(equation.attributes)[0]->parameters.size();
    const std::size_t captured = scan != nullptr ? scan->captured : taken;
    const std::size_t carries = scan != nullptr ? scan->carries : 0;
    for (std::size_t i = 0; i < equation.results.size(); ++i) {
      results_.values.push_back(equation.results[i]);
      results_.roles.push_back(i < carries ? Role::carry : Role::row);
      starts_.push_back(operands_.values.size() + captured + i);
    }
    operands_.values.insert(operands_.values.end(), equation.operands.begin(),
                            equation.operands.begin() + static_cast<std::ptrdiff_t>(taken));
    operands_.roles.insert(operands_.roles.end(), captured, Role::captured);
    operands_.roles.insert(operands_.roles.end(), carries, Role::carry);
    operands_.roles.resize(operands_.values.size(), Role::row);
  }

  /// Whether it told some carries apart, so that the bodies are wrong.
  bool merge_bodies() {
    const auto is_carry = [&](std::size_t result) { return results_.roles[result] == Role::carry; };
    std::vector<std::vector<std::size_t>> keys(results_.values.size());
    bodies_.clear();
    while (bodies_.size() < bodies_of(first_.attributes).size()) {
      Merged merged = merge(side_by_side(bodies_.size()));
      for (std::size_t i = 0; i < keys.size(); ++i) keys[i].push_back(index_of(merged.numbers[i]));
      bodies_.push_back(std::move(merged.program));
    }
    auto carries = std::views::iota(std::size_t{0}, keys.size()) | std::views::filter(is_carry);
    const Aliases assumed = equal_operands_;
    for (const std::size_t i : carries) keys[i].push_back(assumed[starts_[i]]);
    equal_results_ = aliases_among(keys);
    for (const std::size_t i : carries) equal_operands_[starts_[i]] = starts_[equal_results_[i]];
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
  Ports operands_, results_;
  /// For each result that is a carry, its position in `operands_`.
  std::vector<std::size_t> starts_;
  Aliases equal_operands_, equal_results_;
  std::vector<Program> bodies_;
};

std::ptrdiff_t count_in_bodies(const Equation& equation, bool (*test)(const Equation&)) {
  std::ptrdiff_t count = 0;
  for (const ProgramRef& body : bodies_of(equation.attributes))
    count += std::ranges::count_if(body->equations, test);
  return count;
}

}  // namespace

std::optional<Joint> join(const Equation& first, const Equation& later, const PerValue<Form>& forms,
                          FunctionRef<ValueId(ValueId)> number) {
  // A loop with nothing heavy may be one kernel, which a partner could spoil.
  const auto heavy = [](const Equation& equation) {
    return count_in_bodies(equation, [](const Equation& inner) {
      return !can_fuse(inner) && inner.family() != Family::require;
    });
  };
  const auto devices = [&](const Equation& equation) {
    return common_devices(equation.primitive->name, items_of(forms, equation.operands));
  };
  if (heavy(first) == 0 || heavy(later) == 0 || devices(first) != devices(later))
    return std::nullopt;
  std::optional<Joint> joint = Joiner(first, later, number).joint(forms);
  // A check that only the later one makes would be reported before those that stand between them.
  const bool pays =
      joint && heavy(joint->equation) < heavy(first) + heavy(later) &&
      count_in_bodies(joint->equation, has_effect) == count_in_bodies(first, has_effect);
  return pays ? joint : std::nullopt;
}

}  // namespace topos::detail
