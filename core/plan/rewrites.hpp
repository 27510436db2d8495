#pragma once

// What is done to a program before it is planned. Each gives the same function, with the same
// parameters and bits.

#include "core/program/program.hpp"

namespace topos::detail {

/// The work that no step of a scan changes is done once before it.
Program hoist_invariants(Program program);

/// No view is left many views away from what it shows. Each reader of a view follows the chain to
/// its start, so a long one would be planned in quadratic time.
Program shorten_view_chains(Program program);

/// The work that follows a transposed result is done in that result's own layout.
Program choose_layouts(const Program& program);

/// `choose_layouts` for a program that is then split into parts, each with a plan of its own. Those
/// plans keep the layouts, so a value is not transposed on its way from one part to the next.
Program settle_layouts(const Program& program);

}  // namespace topos::detail
