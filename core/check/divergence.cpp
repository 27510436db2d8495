#include "core/check/divergence.hpp"

#include <cctype>
#include <ostream>
#include <sstream>

#include "core/dispatch/prepared.hpp"
#include "core/program/items.hpp"
#include "core/program/verify.hpp"
#include "core/runtime/views.hpp"
#include "core/tensor/fail.hpp"

namespace topos {
namespace detail {
namespace {

ClosedProgram with_work(const ClosedProgram& closed, std::size_t equations,
                        std::vector<ValueId> outputs) {
  Program part = *closed.program;
  part.equations.erase(part.equations.begin() + static_cast<std::ptrdiff_t>(equations),
                       part.equations.end());
  part.outputs = std::move(outputs);
  return {made_by("cropping", std::move(part)), closed.constants};
}

/// It reads views in place, as the plan of a jitted function does.
struct PlanOnDevice {
  PlanOnDevice(DeviceId device, Numerics numerics, const ClosedProgram& closed,
               const std::vector<Tensor>& arguments)
      : viewed(viewed_arguments(*closed.program, arguments)),
        prepared(reading_in_place(closed, viewed), numerics, device) {}

  std::vector<ViewedArgument> viewed;
  Prepared prepared;
};

/// The last step of a plan's text, with what it fuses, on one line.
std::string last_step(const PlanSummary& plan) {
  std::string step;
  std::istringstream lines(plan.text);
  for (std::string line; std::getline(lines, line);) {
    const auto after = [&](std::size_t label) {
      return line.substr(line.find_first_not_of(' ', label));
    };
    if (line.starts_with("  ") && std::isdigit(static_cast<unsigned char>(line[2])) != 0)
      step = after(line.find_first_not_of("0123456789", 2));
    for (const std::string_view label : {"      fuses", "      absorbs", "      runs as"}) {
      if (line.starts_with(label))
        step +=
            fmt::format("; {} {}", label.substr(label.find_first_not_of(' ')), after(label.size()));
    }
  }
  return step;
}

}  // namespace

ClosedProgram beginning(const ClosedProgram& closed, std::size_t count) {
  const Program& program = *closed.program;
  PerValue<bool> is_needed(program.forms.size());
  for (const ValueId output : program.outputs) is_needed[output] = true;
  for (const Equation& later : std::span(program.equations).subspan(count)) {
    for (const ValueId operand : later.operands) is_needed[operand] = true;
  }
  std::vector<ValueId> outputs;
  for (std::size_t i = count; i-- > 0;) {
    for (const ValueId result : program.equations[i].results) {
      if (is_needed[result]) outputs.push_back(result);
    }
  }
  return with_work(closed, count, std::move(outputs));
}

std::vector<Tensor> results_on(DeviceId device, Numerics numerics, const ClosedProgram& closed,
                               const std::vector<Tensor>& arguments) {
  const PlanOnDevice plan(device, numerics, closed, arguments);
  std::vector<Tensor> results = plan.prepared.run(with_bases(arguments, plan.viewed));
  std::erase_if(results, [](const Tensor& result) { return form_of(result).is_pattern(); });
  return results;
}

std::optional<Divergence> find_divergence(const ClosedProgram& closed,
                                          const std::vector<Tensor>& arguments, DeviceId device,
                                          Numerics numerics) {
  const ClosedProgram flat = lowered(closed);
  const Program& program = *flat.program;
  const auto compare_up_to = [&](std::size_t count) {
    const ClosedProgram part = beginning(flat, count);
    return compare(results_on(device, numerics, part, arguments),
                   results_on(DeviceId(DeviceKind::reference), Numerics::exact, part, arguments),
                   numerics);
  };
  std::size_t agrees = 0;
  std::size_t differs = program.equations.size();
  Comparison comparison = compare_up_to(differs);
  if (comparison.ok()) return std::nullopt;
  while (differs - agrees > 1) {
    const std::size_t middle = agrees + (differs - agrees) / 2;
    if (Comparison found = compare_up_to(middle); found.ok()) {
      agrees = middle;
    } else {
      differs = middle;
      comparison = std::move(found);
    }
  }

  const Equation& equation = program.equations[agrees];
  const PlanOnDevice plan(device, numerics, with_work(flat, differs, equation.results), arguments);
  return Divergence{static_cast<std::int64_t>(differs), std::ssize(program.equations),
                    fmt::format("{} {} -> {}", describe(*equation.primitive, equation.attributes),
                                fmt::join(items_of(program.forms, equation.operands), ", "),
                                fmt::join(items_of(program.forms, equation.results), ", ")),
                    last_step(plan.prepared.summary()), std::move(comparison)};
}

}  // namespace detail

std::ostream& operator<<(std::ostream& stream, const Divergence& divergence) {
  stream << fmt::format("first at equation {} of {}, {}", divergence.number, divergence.equations,
                        divergence.equation);
  if (!divergence.step.empty()) stream << fmt::format(", in the step ({})", divergence.step);
  return stream << ": " << divergence.comparison.first_mismatch;
}

}  // namespace topos
