#include "core/shard/assignment.hpp"

#include <algorithm>

#include "core/ops/primitives.hpp"
#include "core/program/items.hpp"

namespace topos::detail {
namespace {

/// What the readers of a value, so far, need of it.
class Demand {
 public:
  /// Nothing stands for all of it, anywhere.
  void add(const std::optional<Sharding>& needed) {
    is_mixed_ = is_mixed_ || !needed || (sharding_ && *sharding_ != *needed);
    sharding_ = needed;
  }

  const Sharding* unanimous() const { return sharding_ && !is_mixed_ ? &*sharding_ : nullptr; }

 private:
  std::optional<Sharding> sharding_;
  bool is_mixed_ = false;
};

bool computes_any_shard(const Equation& equation) {
  return equation.family() == Family::elementwise || equation.primitive == &kBroadcast ||
         equation.primitive == &kReshape || equation.primitive == &kTranspose ||
         equation.primitive == &kPlace;
}

Assignment assignment_of(const Equation& equation, const PerValue<Form>& forms,
                         const Sharding* wanted) {
  std::vector<Form> operands = items_of(forms, equation.operands);
  const Form& result = forms[divided_value(equation)];
  // A move is no work, on an operand that is needed where the result lies.
  if (equation.primitive == &kPlace) operands = {result};
  if (equation.family() == Family::require) {
    // A message can place its element only in a shard that is one box.
    for (Form& operand : operands) {
      if (operand.is_sharded() &&
          std::ranges::any_of(Sharding::as_given(*operand.placement).sharded_axes,
                              &ShardedAxis::repeats)) {
        operand.placement = Placement::replicated(operand.placement->devices());
      }
    }
  }

  const bool may_narrow = wanted != nullptr && computes_any_shard(equation);
  const std::optional<DeviceSet> devices = common_devices(equation.primitive->name, operands);
  if (!devices && !may_narrow) return {};
  EquationSharding sharding({*equation.primitive, equation.attributes, operands}, result.shape,
                            devices ? *devices : wanted->devices());
  if (may_narrow && !sharding.narrow_to(*wanted) && !devices) return {};
  if (sharding.combined().empty()) return {std::move(sharding)};

  Sharding target = sharding.result();
  // The two moments are combined together, so their axis stays whole.
  if (wanted != nullptr && wanted->mesh == target.mesh && wanted->refines(target) &&
      equation.family() != Family::moments) {
    target = *wanted;
  }
  return {std::move(sharding), std::move(target)};
}

}  // namespace

std::vector<Assignment> assign(const Program& program, std::span<const Form> outputs) {
  PerValue<Demand> demands(program.forms.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    demands[program.outputs[i]].add(outputs[i].placement ? std::optional(Sharding::of(outputs[i]))
                                                         : std::nullopt);
  }
  std::vector<Assignment> assignments(program.equations.size());
  for (std::size_t i = assignments.size(); i-- > 0;) {
    const Equation& equation = program.equations[i];
    if (equation.primitive->construct == nullptr) {
      const Sharding* wanted =
          equation.results.empty() ? nullptr : demands[equation.results[0]].unanimous();
      assignments[i] = assignment_of(equation, program.forms, wanted);
    }
    const std::optional<EquationSharding>& chosen = assignments[i].sharding;
    for (std::size_t k = 0; k < equation.operands.size(); ++k)
      demands[equation.operands[k]].add(chosen ? std::optional(chosen->needed(k)) : std::nullopt);
  }
  return assignments;
}

}  // namespace topos::detail
