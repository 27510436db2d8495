#pragma once

#include "core/control/support.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// The rows that a scan visits.
struct Visits {
  Trip trip;
  /// For `Extent::counted`.
  std::optional<Tensor> count;
};

/// Takes the carries and then the rows. Gives the next carries and then the rows to stack.
using StepFunction = FunctionRef<Tensors(Tensors)>;

TOPOS_API ClosedProgram trace_step(TensorSpan init, TensorSpan xs, StepFunction step);

/// Records a scan, whose length may be 0, and gives the last carries and then the stacks.
TOPOS_API Tensors bind_scan(const Visits& visits, const ClosedProgram& step, TensorSpan init,
                            TensorSpan xs);

inline Tensors record_scan(const Visits& visits, TensorSpan init, TensorSpan xs,
                           StepFunction step) {
  return bind_scan(visits, trace_step(init, xs, step), init, xs);
}

/// `bind_scan` for a step that may report.
Tensors bind_reporting_scan(const Visits& visits, const ClosedProgram& step, TensorSpan init,
                            TensorSpan xs);

/// The parts of a scan's equation.
struct ScanParts {
  explicit ScanParts(const Applied& at)
      : scan(at.attribute<Scan>()),
        visits{scan.trip},
        captured(at.x.first(scan.captured)),
        init(at.x.subspan(scan.captured, scan.carries)),
        xs(at.x.subspan(scan.captured + scan.carries, scan.sliced)) {
    if (scan.trip.extent == Extent::counted) visits.count = at.x.back();
  }

  const Scan& scan;
  Visits visits;
  TensorSpan captured, init, xs;
};

extern const ConstructRules kScanRules;

}  // namespace topos::detail
