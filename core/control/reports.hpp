#pragma once

// A report is an addition to a total or an emission to a probe. No body of a construct has one: the
// construct gives what its bodies report as further results, and the report follows it. A program
// that is run does the same, so no backend knows of them.

#include <vector>

#include "core/program/program.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// True if the program reports, or a jitted function that it calls does.
bool has_reports(const Program& program);

/// A program without calls in which the emissions of one site are joined, in their order.
ClosedProgram with_one_emission_a_site(const ClosedProgram& closed);

/// A report, with the operands that a hoisted program gave for it.
struct Reported {
  const Primitive* primitive;
  Recipient to;
  std::vector<Tensor> operands;
};

/// A program that gives the operands of its reports in place of making them.
struct Hoisted {
  /// It has no calls. Its first `results` outputs are the original ones.
  ClosedProgram closed;
  std::size_t results;
  /// In program order, which is also that of their operands among the outputs.
  std::vector<Equation> reports;

  /// Takes the operands of the reports out of `outputs`, which leaves the original results.
  std::vector<Reported> take_reports(std::vector<Tensor>& outputs) const;
};

Hoisted hoist_reports(const ClosedProgram& closed);

/// Runs another program on the arguments of a call.
using Rerun = FunctionRef<std::vector<Tensor>(const ClosedProgram&)>;

/// Takes the outputs of a call from `run`, hands the reports to the open collects, and gives the
/// results. If a check fails, `rerun` finds the rows that were emitted before it.
std::vector<Tensor> run_and_report(const Hoisted& hoisted, FunctionRef<std::vector<Tensor>()> run,
                                   Rerun rerun);

/// True, which is its operand, unless a check has failed by now.
TOPOS_API extern const Primitive kUnfailed;

}  // namespace topos::detail
