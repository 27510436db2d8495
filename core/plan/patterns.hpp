#pragma once

#include <variant>

#include "core/plan/patterns/batch_norm.hpp"
#include "core/plan/patterns/reduce_window.hpp"
#include "core/plan/patterns/sparse_chain.hpp"
#include "core/plan/patterns/window_fold.hpp"
#include "core/plan/patterns/window_product.hpp"

namespace topos::detail {

/// Every fused pattern. Of two candidates that overlap, that of the earlier pattern wins.
using FusedPattern = std::variant<SparseChain, WindowProduct, ReduceWindow, WindowFold, BatchNorm>;

}  // namespace topos::detail
