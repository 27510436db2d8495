#pragma once

// The attributes of the equations that carry programs, or that speak to an enclosing scope. Their
// rules are in control/. Only `Family::scan` and `Family::branch` reach a backend.
//
// A body has no constants and no calls of jitted functions: what it captures, C++ numbers and
// sparse patterns included, comes as its first parameters. It is pruned. Its outputs are dense, and
// unlike those of a whole program they may repeat, be parameters or be empty. Its parameters have
// the dtypes and shapes of what they stand for, but their placements mean nothing unless the
// construct lies on a set of devices. A `require` in a body is the only way for a construct to
// fail, and the first to fail in time is the one thrown.

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace topos::detail {

struct Program;
using ProgramRef = std::shared_ptr<const Program>;

/// Names a map, a total, a probe or the operator of a linear solve. No number is used twice.
enum class ScopeId : std::uint64_t;

/// Which of its rows a scan visits.
enum class Extent : std::uint8_t {
  all,
  /// Those below a count: one more operand, the last, an i64 scalar from 0 to the length.
  counted,
  /// Rows from 0, for as long as the first carry, a bool scalar, is true before the step. This is
  /// `iterate`, whose length may be far too large to count up to. It is never reversed.
  guarded,
};

struct Trip {
  /// At least 1.
  std::int64_t length;
  Extent extent = Extent::all;
  /// From the last of the rows that it visits down to row 0.
  bool reversed = false;
  auto operator<=>(const Trip&) const = default;
};

/// Operands: the captured values, the first carries, the `sliced` tensors of [length, ...], and
/// perhaps a count. The body takes the captured values, the carries and a row of each sliced
/// tensor. It gives the next carries, then a row of each stacked result. Results: the last carries,
/// then the stacks of [length, ...], with zeros in the rows that were not visited.
struct Scan {
  ProgramRef body;
  Trip trip;
  std::size_t captured, carries, sliced;
  bool operator==(const Scan&) const = default;
};

/// For `Family::branch`, the operands are the captured values, then an i64 scalar that is the
/// position of a program. Each takes all the captured values, read or not, and gives the results.
///
/// For `Family::call`, the first program takes the operands and gives the results. The others are
/// rules. They too start with the captured values.
struct Bodies {
  std::vector<ProgramRef> programs;
  std::size_t captured;
  /// Marks a linear solve, and each use of its operator.
  std::optional<ScopeId> solve;
  bool operator==(const Bodies&) const = default;
};

/// The map that `lanes` or `lane_index` reads.
struct NamedMap {
  ScopeId scope;
  std::int64_t batch_size;
  bool operator==(const NamedMap&) const = default;
};

/// Where an addition or an emission goes.
struct Recipient {
  ScopeId scope;
  /// For an emission, the place in the user's source.
  std::string site;

  auto operator<=>(const Recipient&) const = default;
};

}  // namespace topos::detail
