// Walks the whole program once for each device, and records that device's share. Whatever decides
// a stage or a message depends on placements alone, so that all devices agree without asking.

#include <algorithm>

#include "core/control/support.hpp"
#include "core/shard/assignment.hpp"
#include "core/shard/local_equation.hpp"

namespace topos::detail {
namespace {

void add_devices(const Program& program, std::vector<DeviceId>& devices) {
  const Placement* last = nullptr;
  for (const Form& form : program.forms) {
    const std::optional<Placement>& placement = form.placement;
    if (!placement || (last != nullptr && *last == *placement)) continue;
    last = &*placement;
    for (const DeviceId device : placement->devices()) {
      if (std::ranges::count(devices, device) == 0) devices.push_back(device);
    }
  }
  for (const Equation& equation : program.equations) {
    if (std::holds_alternative<Callee>(equation.attributes) ||
        find_within({&equation, 1}, [](const Equation& e) { return e.primitive == &kPlace; })) {
      for (const ProgramRef& body : bodies_of(equation.attributes)) add_devices(*body, devices);
    }
  }
}

/// What the device at `position` holds of a value of this form.
Form local_form(Form form, const Sharding& sharding, std::size_t position) {
  form.shape = sharding.local_shape(form.shape, position);
  form.placement.reset();
  if (form.is_pattern() && !sharding.sharded_axes.empty()) {
    form.capacity =
        sharding.interval(sharding.sharded_axes.front().by_entries(), position).length();
    form.block.reset();
  }
  return form;
}

class Partitioner {
 public:
  Partitioner(std::span<const DeviceId> members, Member self)
      : members_(members), self_(self), collectives_(trace_, members, self) {}

  /// The outputs are given as `outputs` say. The uncommitted ones are left out unless `gives_all`.
  DeviceProgram run(const ClosedProgram& closed, std::span<const Form> outputs, bool gives_all) {
    const Program& program = *closed.program;
    values_ = PerValue<std::vector<Held>>(program.forms.size());
    for (std::size_t i = 0; i < program.parameters.size(); ++i) {
      const Form& form = program.forms[program.parameters[i]];
      Held value = unfilled(form, 0);
      if (i < program.constants) {
        value.local = part_on(closed.constants[i], device());
      } else if (const std::optional<Form> local = form_here(value, form)) {
        value.local = trace_.add_argument(*local);
      } else {
        trace_.add_argument({});
      }
      values_[program.parameters[i]] = {value};
    }

    const std::vector<Assignment> assignments = assign(program, outputs);
    for (std::size_t i = 0; i < assignments.size(); ++i) {
      const Equation& equation = program.equations[i];
      if (equation.primitive->construct != nullptr) {
        record_construct(equation, program.forms);
      } else if (assignments[i].sharding) {
        record_divided(equation, assignments[i], program.forms[divided_value(equation)]);
      } else {
        record_whole(equation, program.forms);
      }
    }

    Tensors results;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      Tensor local;
      if (outputs[i].placement) {
        local = held_as(program.outputs[i], Sharding::of(outputs[i])).local;
      } else if (gives_all) {
        local = values_[program.outputs[i]].front().local;
      }
      results.push_back(Handles::empty(local) ? scalar(false) : local);
    }
    return collectives_.finish(program.parameters.size() - program.constants, std::move(results));
  }

 private:
  DeviceId device() const { return collectives_.self(); }

  static Held unfilled(const Form& form, StageNumber stage) {
    return {form.dtype,
            form.shape,
            form.placement ? std::optional(Sharding::of(form)) : std::nullopt,
            {},
            stage};
  }

  std::optional<Form> form_here(const Held& value, const Form& form) const {
    if (!value.sharding) return form;
    const std::optional<std::size_t> position = value.sharding->position_of(device());
    return position ? std::optional(local_form(form, *value.sharding, *position)) : std::nullopt;
  }

  /// A value is moved to each placement at most once.
  Held held_as(ValueId value, const Sharding& sharding) {
    std::vector<Held>& copies = values_[value];
    const auto known = std::ranges::find(copies, std::optional(sharding), &Held::sharding);
    if (known != copies.end()) return *known;
    return copies.emplace_back(collectives_.moved(copies.front(), sharding));
  }

  StageNumber schedule(const Equation& equation, std::span<const Held> operands) {
    StageNumber ready = 0;
    for (const Held& operand : operands) ready = std::max(ready, operand.stage);
    return collectives_.schedule(equation.family(), ready);
  }

  static Tensors locals(std::span<const Held> values) {
    return map_to_vector(values, &Held::local);
  }

  void record_whole(const Equation& equation, const PerValue<Form>& forms) {
    const std::vector<Held> operands =
        map_to_vector(equation.operands, [&](ValueId operand) { return values_[operand].front(); });
    const StageNumber stage = schedule(equation, operands);
    const Tensors results = bind_all(*equation.primitive, equation.attributes, locals(operands));
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Form& form = forms[equation.results[i]];
      values_[equation.results[i]] = {{form.dtype, form.shape, std::nullopt, results[i], stage}};
    }
  }

  void record_divided(const Equation& equation, const Assignment& assignment, const Form& form) {
    const EquationSharding& sharding = *assignment.sharding;
    const std::vector<Held> operands = tabulate(equation.operands.size(), [&](std::size_t i) {
      return held_as(equation.operands[i], sharding.needed(i));
    });
    Held result{form.dtype, form.shape, sharding.result(), {}, schedule(equation, operands)};
    if (const std::optional<std::size_t> position = result.sharding->position_of(device()))
      result.local = record_shard(equation, sharding, operands, form, *position);
    if (assignment.target) {
      result = collectives_.combined(result, sharding.combined(), *assignment.target,
                                     combination_of(equation));
    }
    if (!equation.results.empty()) values_[equation.results[0]] = {result};
  }

  /// The forms in which a construct takes its operands, once its bodies are placed.
  static std::vector<Form> taken_forms(const Attributes& attributes, std::vector<Form> operands) {
    if (const auto* scan = std::get_if<Scan>(&attributes)) {
      const std::vector<ValueId>& parameters = scan->body->parameters;
      for (std::size_t i = 0; i < parameters.size(); ++i) {
        const Form& form = scan->body->forms[parameters[i]];
        const bool is_sliced = i >= scan->captured + scan->carries;
        operands[i] = is_sliced ? with_first_axis(form, scan->trip.length) : form;
      }
    }
    return operands;
  }

  /// The devices that run a construct, if any of its values is committed.
  static std::optional<DeviceSet> devices_within(const Equation& equation,
                                                 std::vector<Form> forms) {
    find_within({&equation, 1}, [&](const Equation& inner) {
      if (const auto* target = std::get_if<Placement>(&inner.attributes))
        forms.push_back({.placement = *target});
      return false;
    });
    std::optional<DeviceSet> devices;
    for (const Form& form : forms) {
      if (!form.placement) continue;
      if (devices && devices != form.placement->devices()) {
        fail("{}: it runs on {}, but its body moves a value to {}; move that outside it",
             equation.primitive->name, Placement::replicated(*devices), *form.placement);
      }
      devices = form.placement->devices();
    }
    return devices;
  }

  void record_construct(Equation equation, const PerValue<Form>& forms) {
    const std::vector<Form> given = items_of(forms, equation.operands);
    const std::optional<DeviceSet> devices = devices_within(equation, given);
    if (!devices) return record_whole(equation, forms);
    const auto commit = [&](std::vector<Form> list) {
      for (Form& form : list) {
        if (!form.placement) form.placement = Placement::replicated(*devices);
      }
      return list;
    };
    const std::vector<Form> results =
        commit(place_bodies(*equation.primitive, equation.attributes, given));
    const std::vector<Form> taken = commit(taken_forms(equation.attributes, given));
    const std::vector<Held> operands = tabulate(taken.size(), [&](std::size_t i) {
      return held_as(equation.operands[i], Sharding::of(taken[i]));
    });
    StageNumber stage = schedule(equation, operands);

    const auto* scan = std::get_if<Scan>(&equation.attributes);
    std::vector<Form> rows = results;
    for (std::size_t i = scan != nullptr ? scan->carries : rows.size(); i < rows.size(); ++i)
      rows[i] = without_axis(rows[i], 0);
    std::vector<DeviceProgram> bodies;
    for (const ProgramRef& body : bodies_of(equation.attributes))
      bodies.push_back(Partitioner(members_, self_).run({body}, rows, true));

    const bool exchanges = std::ranges::any_of(bodies, [](auto& b) { return !b.rounds.empty(); });
    const bool takes_part = std::ranges::count(*devices, device()) > 0;
    Tensors computed(results.size());
    if (exchanges) {
      note_within(equation, bodies, stage);
      if (takes_part) {
        Steered steered{scan != nullptr ? std::optional(*scan) : std::nullopt, std::move(bodies)};
        for (const DeviceId each : *devices) steered.members.push_back(collectives_.member(each));
        computed = steer(std::move(steered), locals(operands), results, stage);
      }
      ++stage;
    } else if (takes_part) {
      computed = bind_locally(equation, bodies, locals(operands));
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      Held result = unfilled(results[i], stage);
      result.local = computed[i];
      values_[equation.results[i]] = {result};
    }
  }

  /// A construct whose bodies exchange nothing is an ordinary one on each device.
  static Tensors bind_locally(const Equation& equation, const std::vector<DeviceProgram>& bodies,
                              const Tensors& operands) {
    Tensors constants;
    Bodies shared = share_constants(map_to_vector(bodies, &DeviceProgram::closed), constants);
    Attributes attributes = equation.attributes;
    if (auto* scan = std::get_if<Scan>(&attributes)) {
      scan->body = shared.programs.front();
      scan->captured += constants.size();
    } else {
      shared.captured += std::get<Bodies>(attributes).captured;
      attributes = std::move(shared);
    }
    return bind_all(*equation.primitive, std::move(attributes), chain(constants, operands));
  }

  void note_within(const Equation& equation, const std::vector<DeviceProgram>& bodies,
                   StageNumber stage) {
    std::vector<std::string>& noted = collectives_.round(stage).collectives;
    for (const DeviceProgram& body : bodies) {
      for (const Round& round : body.rounds) {
        for (const std::string& collective : round.collectives)
          noted.push_back(fmt::format("{}, inside {}", collective, equation.primitive->name));
      }
    }
  }

  Tensors steer(Steered steered, const Tensors& operands, std::span<const Form> results,
                StageNumber stage) {
    for (const Tensor& operand : operands)
      steered.operands.push_back(collectives_.hand_over(operand));
    Tensors computed;
    for (const Form& form : results) {
      steered.results.push_back(collectives_.take_in(*form_here(unfilled(form, stage), form)));
      computed.push_back(collectives_.taken(steered.results.back()));
    }
    collectives_.round(stage).steered.push_back(std::move(steered));
    return computed;
  }

  std::span<const DeviceId> members_;
  Member self_;
  Trace trace_;
  Collectives collectives_;
  /// For each value: as it was computed, then as it has been moved.
  PerValue<std::vector<Held>> values_;
};

}  // namespace

std::vector<DeviceId> devices_of(const Program& program) {
  std::vector<DeviceId> devices;
  add_devices(program, devices);
  return devices;
}

DeviceProgram partition(const ClosedProgram& closed, std::span<const DeviceId> members,
                        Member self) {
  const bool is_first_here = std::ranges::none_of(members.first(self), is_local);
  return Partitioner(members, self).run(closed, output_forms(*closed.program), is_first_here);
}

}  // namespace topos::detail
