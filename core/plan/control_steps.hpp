#pragma once

// The steps of scans and branches.

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "core/plan/expression.hpp"

namespace topos::detail {

struct Plan;

/// An inner program, planned once. The values are those of the enclosing plan.
struct Body {
  std::shared_ptr<const Plan> plan;
  /// What its constants stand for. Each is a constant there too.
  std::vector<ValueId> constants;
  /// Its first arguments. In a scan, the carries and the rows follow.
  std::vector<ValueId> captures;
};

/// A value, and the bytes of it that one run of a body reads or writes.
struct Portion {
  ValueId value;
  std::size_t bytes;
};

struct Looping {
  /// Steps write in turn to a carry's result and to its spare, an offset in the workspace.
  struct Carry {
    ValueId initial;
    Portion result;
    std::size_t spare;
  };

  Trip trip;
  std::optional<ValueId> count;
  std::vector<Carry> carries;
  std::vector<Portion> inputs, outputs;
};

struct Branching {
  ValueId index;
  std::vector<Portion> results;
};

/// A scan or a branch that runs its bodies' own steps. See core/plan/sequence.hpp.
struct ControlStep {
  std::variant<Looping, Branching> flow;
  std::vector<Body> bodies;
  /// It starts with the arena that the bodies share, and lies at `workspace` in the plan's own.
  std::size_t workspace_bytes = 0, workspace = 0;

  Reads reads() const;
};

/// A scan in which each column goes through all the rows on a lane of its own. Every access is over
/// the columns; a store whose access is uniform has the same value in all of them.
struct LaneLoopStep {
  struct Store {
    std::size_t node;
    ValueId value;
    Access access;
  };
  /// The load `node` gives the first value, and stands for the present one.
  struct Carried {
    std::size_t node;
    Store next;
  };
  /// A load that goes `pitch` elements further with each row.
  struct Input {
    std::size_t node;
    std::int64_t pitch;
  };
  struct Output {
    Store row;
    std::int64_t pitch;
  };

  std::int64_t columns;
  /// It is not guarded.
  Trip trip;
  std::optional<ValueId> count;
  /// Loads, indices and elementwise work, with no bound of kMostNodes.
  Expression work;
  std::vector<Carried> carries;
  std::vector<Input> inputs;
  std::vector<Output> outputs;

  Reads reads() const { return {{&work}, count ? std::vector{*count} : std::vector<ValueId>()}; }
  /// For each node, whether it may differ from one row to the next.
  std::vector<bool> varying() const;
  /// The values that it loads or stores, each once.
  std::vector<ValueId> buffers() const;
};

}  // namespace topos::detail
