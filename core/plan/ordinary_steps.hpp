#pragma once

// The kinds of step that every backend with a planner runs. Each is a kernel family, with
// expressions for what it loads and for its epilogue.
//
// An epilogue's index is the row-major position in the step's result. No step has an empty result,
// and no result overlaps a value that its step reads. core/tensor/order.hpp gives the order of each
// sum.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "core/plan/control_steps.hpp"
#include "core/plan/patches.hpp"

namespace topos::detail {

struct MapStep {
  std::int64_t elements;
  Expression value;

  Reads reads() const { return {{&value}}; }
};

/// Reduces the middle axis of [outer, length, inner], which is the index space of `load`. `length`
/// is at least 1. The dtype is any but f16 and bf16.
struct ReduceStep {
  const Primitive* combine;
  std::int64_t outer, length, inner;
  Expression load;
  Expression epilogue;

  Reads reads() const { return {{&load, &epilogue}}; }
};

/// The same index space, in f32 or f64. The result is the means, and then the variances.
struct MomentsStep {
  std::int64_t outer, length, inner;
  Expression load;
  /// Whether a variance whose sum of squares overflows is left shrunk: see
  /// kernels/math/moments.hpp.
  bool stays_shrunk = false;

  Reads reads() const { return {{&load}}; }
};

/// The result is [rows, width]. A piece's index space is [rows, its own width].
struct ConcatenateStep {
  struct Piece {
    std::int64_t first_column, width;
    Expression value;
  };

  std::int64_t rows, width;
  std::vector<Piece> pieces;

  Reads reads() const {
    Reads all;
    for (const Piece& piece : pieces) all.expressions.push_back(&piece.value);
    return all;
  }
};

/// The index space of `value` is the axes' own lengths, and that of `fill` is one element.
struct PadStep {
  std::vector<PaddedAxis> axes;
  Expression value;
  Expression fill;

  Reads reads() const { return {{&value, &fill}}; }
};

/// Every partial sum, in turn, along the middle axis of [outer, length, inner]. `length` is at most
/// kScanBlock.
struct RunningSumStep {
  std::int64_t outer, length, inner;
  Expression load;

  Reads reads() const { return {{&load}}; }
};

/// The positions that sort each row of `keys`, stably.
struct SortStep {
  std::int64_t rows, length;
  Expression keys;

  Reads reads() const { return {{&keys}}; }
};

/// See Family::scatter. Each position takes its updates in ascending order. `count` is at least 1.
struct ScatterStep {
  Write write;
  std::int64_t outer, length, inner, count;
  Expression base, indices, updates;

  Reads reads() const { return {{&base, &indices, &updates}}; }
};

struct ProductDTypes {
  /// What each factor is stored in, before its last cast widens it.
  DType left, right;
  /// What the products are made and summed in.
  DType accumulator;
};

/// `left` is over [batch, rows, depth] and `right` over [batch, depth, columns]. Each is one load,
/// perhaps followed by casts. `depth` is at least 1.
struct MatmulStep {
  std::int64_t batch, rows, depth, columns;
  ProductDTypes dtypes;
  Expression left;
  Expression right;
  Expression epilogue;
  /// For a factor that reads through padding: [batch * rows, depth] or [batch * depth, columns].
  /// Its expression then has the image's index space, and its load reads each position in turn.
  std::optional<Patches> left_patches, right_patches;

  Reads reads() const {
    return {{&left, &right, &epilogue, fill_of(left_patches), fill_of(right_patches)}};
  }
};

struct FoldedAxis {
  std::int64_t length, windows, taps;
  Slide slide;
};

/// Folds along neighbouring axes, the last first: each adds whole sums of the one after it, from
/// +0. The result is [outer, lengths..., inner].
struct FoldStep {
  std::int64_t outer;
  std::vector<FoldedAxis> axes;
  std::int64_t inner;
  /// The terms, [outer, windows..., taps..., inner]. A product has a row for each window, no
  /// patches and an epilogue that changes nothing. Each matrix of its batch gives one group: an
  /// equal part of `inner`.
  std::variant<Expression, MatmulStep> terms;

  Reads reads() const {
    const auto* product = std::get_if<MatmulStep>(&terms);
    return product != nullptr ? product->reads() : Reads{{&std::get<Expression>(terms)}};
  }
};

/// Where the terms of a fold lie in the result of their product, which has that shape.
inline Access terms_in_product(const FoldStep& fold, const Shape& product) {
  const std::int64_t group = fold.inner / product[0];
  return Access::of({{product[1] * product[2] / group, group},
                     {product[0], product[1] * product[2]},
                     {group, 1}});
}

/// One sparse product. The pattern may be a constant or differ from call to call, and may have no
/// entries. The buffer of `values` has an element for each entry, whatever length its form has.
struct SparseStep {
  SparseSide side;
  std::int64_t records, inputs, outputs;
  ValueId pattern, values, dense;
  Expression epilogue;
  /// Whether the factor is the transposition of the stored matrix.
  bool is_transposed = false;

  /// The side on which the stored matrix would give each output the same entries.
  SparseSide lines() const {
    return (side == SparseSide::left) != is_transposed ? SparseSide::left : SparseSide::right;
  }

  Reads reads() const { return {{&epilogue}, {pattern, values, dense}}; }
};

/// See Family::sampled_matmul. The pattern is as in a SparseStep.
struct SampledStep {
  std::int64_t depth;
  ValueId pattern, left, right;

  Reads reads() const { return {{}, {pattern, left, right}}; }
};

/// See Family::circuit. An operand may have no columns.
struct CircuitStep {
  std::shared_ptr<const circuit::CompiledCircuit> circuit;
  std::string title;
  std::int64_t records;
  std::vector<ValueId> operands;

  Reads reads() const { return {{}, operands}; }
};

/// The first false element of the first failing step, in plan order, is the fault to report with
/// `fail_require`.
struct RequireStep {
  Shape shape;
  Message message;
  Expression condition;
  /// For a check of indices.
  std::optional<Expression> indices;

  Reads reads() const { return {{&condition, indices ? &*indices : nullptr}}; }
};

using OrdinaryWork =
    std::variant<MapStep, ConcatenateStep, PadStep, ReduceStep, MomentsStep, RunningSumStep,
                 SortStep, ScatterStep, MatmulStep, FoldStep, SparseStep, SampledStep, CircuitStep,
                 ControlStep, LaneLoopStep, RequireStep>;

}  // namespace topos::detail
