#pragma once

// Results that are all zero or NaN agree whatever went wrong before them. A check then also
// compares their *witnesses*: the last values on the way to them that say something.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/program/program.hpp"
#include "topos/api.hpp"

namespace topos::detail {

// Why a check that finds no difference still fails.
inline constexpr const char* kNothingToCompare =
    "the results hold no finite number but zero, and no earlier value can be compared instead";
inline constexpr const char* kOnlyTheReference = "the reference is compared only with itself";

/// Whether any element is finite and not zero.
TOPOS_API bool any_says_something(std::span<const Tensor> results);

/// Whether none says anything, or one that has elements says nothing.
TOPOS_API bool needs_witnesses(std::span<const Tensor> results);

struct Witnesses {
  /// It takes the same arguments, and gives the witnesses.
  ClosedProgram closed;
  /// Such as "the add of equation 12".
  std::vector<std::string> names;
};

/// Runs the program on the reference. A witness is computed from an argument, through values that
/// all say something, so neither a view of an argument nor a bias that is added to zeros is one.
/// In a program without arguments, the constants take their place. Values inside loops and branches
/// are not searched.
TOPOS_API std::optional<Witnesses> find_witnesses(const ClosedProgram& closed,
                                                  const std::vector<Tensor>& arguments);

}  // namespace topos::detail
