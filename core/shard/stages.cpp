#include "core/shard/stages.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/program/verify.hpp"
#include "core/transforms/derivations.hpp"

namespace topos::detail {
namespace {

bool is_repeated(Family family) {
  return family == Family::view || family == Family::iota || family == Family::pad;
}

/// The stage of each equation that keeps its place. The others are there by the stage given.
std::vector<StageNumber> earliest_stages(const Program& program, const DeviceProgram& shape) {
  const std::span<const ValueId> received = arguments_of(program).subspan(shape.arguments);
  PerValue<StageNumber> ready(program.forms.size());
  for (StageNumber round = 0; round < shape.rounds.size(); ++round) {
    for (const Transfer& transfer : shape.rounds[round].receives)
      ready[received[transfer.position]] = round + 1;
    for (const Steered& steered : shape.rounds[round].steered) {
      for (const std::size_t result : steered.results) ready[received[result]] = round + 1;
    }
  }
  StageNumber current = 0;
  return map_to_vector(program.equations, [&](const Equation& equation) {
    StageNumber stage = current;
    for (const ValueId operand : equation.operands) stage = std::max(stage, ready[operand]);
    if (!floats_between_stages(equation.family())) current = stage;
    for (const ValueId result : equation.results) ready[result] = stage;
    return stage;
  });
}

/// The stages that read a value. An output is read by the stage before the round that takes it.
struct Uses {
  std::set<StageNumber> all, as_output;
};

PerValue<Uses> uses_as_outputs(const Program& program, const DeviceProgram& shape) {
  PerValue<Uses> uses(program.forms.size());
  const auto note = [&](std::size_t output, StageNumber stage) {
    uses[program.outputs[output]].all.insert(stage);
    uses[program.outputs[output]].as_output.insert(stage);
  };
  for (std::size_t result = 0; result < shape.results; ++result) note(result, shape.rounds.size());
  for (StageNumber round = 0; round < shape.rounds.size(); ++round) {
    for (const Transfer& sent : shape.rounds[round].sends)
      note(shape.results + sent.position, round);
    for (const Steered& steered : shape.rounds[round].steered) {
      for (const std::size_t operand : steered.operands) note(shape.results + operand, round);
    }
  }
  return uses;
}

/// A program of some of the equations of `closed`, with its own numbers for their values.
Stage extracted(const ClosedProgram& closed, const PerValue<Tensor>& constants,
                const std::vector<const Equation*>& equations, std::vector<ValueId> writes) {
  Stage stage{.writes = std::move(writes)};
  Program part;
  std::map<ValueId, ValueId> names;
  std::vector<ValueId> arguments;
  const auto define = [&](ValueId value) {
    return names[value] = part.forms.add(closed.program->forms[value]);
  };
  for (const Equation* original : equations) {
    Equation equation = *original;
    for (ValueId& operand : equation.operands) {
      if (!names.contains(operand) && Handles::empty(constants[operand])) {
        stage.reads.push_back(operand);
        arguments.push_back(define(operand));
      } else if (!names.contains(operand)) {
        stage.closed.constants.push_back(constants[operand]);
        part.parameters.push_back(define(operand));
      }
      operand = names[operand];
    }
    for (ValueId& result : equation.results) result = define(result);
    part.equations.push_back(std::move(equation));
  }
  part.constants = part.parameters.size();
  part.parameters.insert(part.parameters.end(), arguments.begin(), arguments.end());
  for (const ValueId value : stage.writes) part.outputs.push_back(names.at(value));
  stage.closed.program = made_by("staging", std::move(part));
  return stage;
}

}  // namespace

std::vector<Stage> split_into_stages(const ClosedProgram& closed, const DeviceProgram& shape) {
  const Program& program = *closed.program;
  const std::vector<StageNumber> earliest = earliest_stages(program, shape);
  PerValue<Uses> uses = uses_as_outputs(program, shape);
  std::vector<std::vector<const Equation*>> equations(shape.rounds.size() + 1);
  std::vector<std::vector<ValueId>> writes(equations.size());

  for (std::size_t i = program.equations.size(); i-- > 0;) {
    const Equation& equation = program.equations[i];
    const bool repeats = is_repeated(equation.family());
    std::set<StageNumber> stages{earliest[i]};
    if (floats_between_stages(equation.family())) {
      stages = uses[equation.results[0]].all;
      if (!repeats && !stages.empty()) stages = {*stages.begin()};
    }
    for (const StageNumber stage : stages) {
      equations[stage].push_back(&equation);
      for (const ValueId operand : equation.operands) uses[operand].all.insert(stage);
      for (const ValueId result : equation.results) {
        const auto& [all, as_output] = uses[result];
        const bool read_later = all.upper_bound(stage) != all.end();
        if (repeats ? as_output.contains(stage) : read_later || !as_output.empty())
          writes[stage].push_back(result);
      }
    }
  }

  PerValue<Tensor> constants(program.forms.size());
  set_items(constants, std::span(program.parameters).first(program.constants), closed.constants);
  return tabulate(equations.size(), [&](StageNumber stage) {
    std::ranges::reverse(equations[stage]);
    return extracted(closed, constants, equations[stage], std::move(writes[stage]));
  });
}

}  // namespace topos::detail
