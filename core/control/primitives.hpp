#pragma once

#include "core/program/primitive.hpp"

namespace topos::detail {

extern const Primitive kScan, kIterate, kSwitch, kRemat, kCustomJvp, kCustomVjp, kPullback,
    kCustomTranspose, kRoot, kLinearSolve, kLanes, kLaneIndex, kAddToTotal;
/// Operands: rows, and a bool for each that says whether it was emitted.
extern const Primitive kEmit;

}  // namespace topos::detail
