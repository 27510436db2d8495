#pragma once

#include "core/program/program.hpp"

namespace topos::detail {

/// `choose_layouts` for a program that is then split into parts, each with a plan of its own. Those
/// plans keep the layouts, so a value is not transposed on its way from one part to the next.
Program settle_layouts(const Program& program);

}  // namespace topos::detail
