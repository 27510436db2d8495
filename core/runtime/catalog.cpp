#include "core/runtime/catalog.hpp"

#include "core/circuit/primitive.hpp"
#include "core/control/primitives.hpp"
#include "core/control/reports.hpp"
#include "core/ops/elementwise.hpp"
#include "core/ops/primitives.hpp"

namespace topos::detail {

std::span<const Primitive* const> all_primitives() {
  static const std::vector<const Primitive*> kEvery = [] {
    // clang-format off
    std::vector all{
        &kSelect, &kCast, &kBitcast, &kDifferentiatedAs, &kDetach, &kPlace, &kReshape, &kBroadcast,
        &kTranspose, &kSlice, &kUnfold, &kStrided, &kIota, &kGather, &kScatter, &kConcatenate, &kPad,
        &kFold, &kReduce, &kMoments, &kMeans, &kShrunkMoments, &kRunningSum, &kArgsort, &kMatmul,
        &kSparseMatmul, &kTransposedSparseMatmul, &kSampledMatmul, &circuit::kCircuit, &kRequire,
        &kCall, &kScan, &kIterate, &kSwitch, &kRemat, &kCustomJvp, &kCustomVjp, &kPullback,
        &kCustomTranspose, &kRoot, &kLinearSolve, &kLanes, &kLaneIndex, &kAddToTotal, &kEmit,
        &kUnfailed};
    // clang-format on
    for (const ElementwiseRow& row : elementwise_rows()) all.push_back(row.primitive);
    return all;
  }();
  return kEvery;
}

}  // namespace topos::detail
