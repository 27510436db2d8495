#pragma once

// The primitives that rules, planners and backends name.

#include <cstdint>

#include "core/program/primitive.hpp"
#include "topos/api.hpp"

namespace topos::detail {

TOPOS_API extern const Primitive kAdd, kSubtract;
TOPOS_API extern const Primitive kMultiply, kDivide, kMaximum, kMinimum, kSelect, kCast;
TOPOS_API extern const Primitive kBroadcast, kPlace, kCall;
extern const Primitive kArgsort, kBitcast, kConcatenate, kDetach, kDifferentiatedAs, kFold, kGather,
    kIota, kMatmul, kMeans, kMoments, kPad, kReduce, kRequire, kReshape, kRunningSum,
    kSampledMatmul, kScatter, kSlice, kSparseMatmul, kTranspose, kUnfold;
/// See strong_zeros.hpp.
TOPOS_API extern const Primitive kStrongMultiply, kStrongDivide;
/// See moments.hpp.
TOPOS_API extern const Primitive kShrunkMoments;
TOPOS_API double shrink_of(DType dtype);
/// The member of Family::sparse_matmul whose factor is the transposition of the stored matrix.
TOPOS_API extern const Primitive kTransposedSparseMatmul;
/// A view by `Strided`. It is added to a program on its way to a backend, after every derivation.
extern const Primitive kStrided;

/// Throws the RequireError that every device gives when the condition of a `require`, of this
/// shape, is first false at this row-major position. For a check of indices, `index` is the one
/// there.
[[noreturn]] void fail_require(const Message& message, const Shape& shape, std::int64_t position,
                               std::int64_t index);

}  // namespace topos::detail
