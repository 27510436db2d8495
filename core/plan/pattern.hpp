#pragma once

// What a fused pattern is. Each is a struct in patterns/ that holds what its matcher found:
//
//   static void match(const Graph&, Discovery&)   adds a Candidate for each match
//
// It says how the match runs, with one of these:
//
//   Kind work(StepBuilder&) const                 the one step that replaces its equations
//   bool is_recomputed(const Equation&) const     which of them each reader computes afresh
//
// A pattern that brings a kind of step of its own names it `OwnStep`. That struct has `reads()`,
// `title(program)` and `operations(program)`. A backend without a kernel for it passes the pattern
// over, and the equations become ordinary steps. Either way, the bits must be the same.

#include "core/plan/expression.hpp"
#include "core/plan/graph.hpp"

namespace topos::detail {

struct Discovery;

struct LoadOptions {
  /// For a factor of a product, whose elements are each read many times: only views and casts may
  /// be fused into it.
  bool is_factor = false;
  /// The nodes that the caller will append.
  std::size_t later_nodes = 0;
};

/// Gives a step its operands. The fuser has each step made twice: first to learn what it demands,
/// when the expressions that it is given have only their dtypes right, and then in earnest. So what
/// is stored cannot disagree with what is read.
class StepBuilder {
 public:
  explicit StepBuilder(const Graph& graph) : graph_(graph) {}
  virtual ~StepBuilder() = default;

  const Graph& graph() const { return graph_; }

  /// `value` at `access`, with as much of the elementwise work before it as pays to fuse.
  virtual Expression load(ValueId value, const Access& access, LoadOptions options) = 0;
  Expression load(ValueId value, const Access& access) { return load(value, access, {}); }
  /// All of `value`, in row-major order.
  Expression load(ValueId value, LoadOptions options = {}) {
    return load(value, Access::identity(graph_.form(value).shape.elements()), options);
  }
  /// Has `value` stored. Gives the value whose buffer holds its bytes.
  virtual ValueId buffer(ValueId value) = 0;
  /// The elementwise work that follows the step's result. Unless the step asks, there is none.
  virtual Expression epilogue() = 0;
  /// Declares that the step also writes `value`, which only equations after the pattern's last may
  /// read. The step's epilogue then changes nothing.
  virtual void also_gives(ValueId value) = 0;

 private:
  const Graph& graph_;
};

}  // namespace topos::detail
