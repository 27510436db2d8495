#pragma once

// How each kind of step becomes launches. `result` is a step's first; the builder has the others.

#include <optional>
#include <string>

#include "backends/gpu/lower/builder.hpp"
#include "core/plan/candidate.hpp"

namespace topos::detail::gpu {

void lower(ScheduleBuilder& builder, const MapStep& step, Reference result);
void lower(ScheduleBuilder& builder, const RequireStep& step, Reference /*no result*/);
void lower(ScheduleBuilder& builder, const ReduceStep& step, Reference result);
void lower(ScheduleBuilder& builder, const MomentsStep& step, Reference result);
void lower(ScheduleBuilder& builder, const ReduceWindowStep& step, Reference result);
void lower(ScheduleBuilder& builder, const FoldStep& step, Reference result);
void lower(ScheduleBuilder& builder, const ConcatenateStep& step, Reference result);
void lower(ScheduleBuilder& builder, const PadStep& step, Reference result);
void lower(ScheduleBuilder& builder, const RunningSumStep& step, Reference result);
void lower(ScheduleBuilder& builder, const SortStep& step, Reference result);
void lower(ScheduleBuilder& builder, const ScatterStep& step, Reference result);
void lower(ScheduleBuilder& builder, const MatmulStep& step, Reference result);
void lower(ScheduleBuilder& builder, const SparseStep& step, Reference result);
void lower(ScheduleBuilder& builder, const SampledStep& step, Reference result);
void lower(ScheduleBuilder& builder, const CircuitStep& step, Reference result);
void lower(ScheduleBuilder& builder, const ChainStep& step, Reference result);
void lower(ScheduleBuilder& builder, const ControlStep& step, Reference /*first*/);
void lower(ScheduleBuilder& builder, const LaneLoopStep& step, Reference /*first*/);

/// Lowers each step of the builder's present plan.
void lower_steps(ScheduleBuilder& builder);

/// Why the chain is better run as general products, if it is.
std::optional<std::string> refuse_chain(const ChainStep& chain, const ClosedProgram& closed,
                                        const Target& target);

/// Why the pool is better run as a reduction over a view, if it is.
std::optional<std::string> refuse_window(const ReduceWindow& window);

/// Why the windows cannot be read through kernels/patches.hpp, if they cannot.
std::optional<std::string> refuse_image(const std::optional<Unfolded>& windows);

// What one family borrows from another.

/// The type in kernels/combine.hpp that applies `combine` to values of type `T`.
std::string combine_type(const Primitive* combine);

/// An expression with more nodes is not worth repeating for each of many values a thread.
inline constexpr std::size_t kShortExpression = 16;

/// The usual side of the squares of kernels/transpose.hpp.
inline constexpr int kTransposeSide = 32;

Launch launch_over_squares(const Limits& limits, std::int64_t rows, std::int64_t columns,
                           int side = kTransposeSide);

/// As many elements as give the expression's widest dtype the widest access, or fewer if its loads
/// would then crowd the registers.
int pack_for(const Expression& expression);

/// How many times a loop may write the expression out, to have so many loads in flight.
int copies_of(const Expression& expression);

/// An expression that is one load, from memory that is no value of the plan.
BoundExpression load_of(Reference source, DType dtype, Access access);

template <class Operands>
struct ElementwiseLaunch {
  Instance<Operands> kernel;
  Launch shape;
};
using MapLaunch = ElementwiseLaunch<kernels::DenseOperands>;

MapLaunch instantiate_map(ScheduleBuilder& builder, std::int64_t elements,
                          const BoundExpression& value);

/// `chunks` results of a product, each of `elements`, one after another.
struct Partials {
  Reference place;
  DType dtype;
  std::int64_t chunks;
  std::int64_t elements;
};

/// Adds the partial results in turn, and stores the sums.
void launch_add_chunks(ScheduleBuilder& builder, const Partials& partials,
                       const BoundExpression& epilogue, Reference result);

/// The product of a pattern in block CSR.
void launch_block_product(ScheduleBuilder& builder, const SparseStep& step, Reference result);

/// The most entries that one output of a product on `side` sums.
std::int64_t longest_line(const Pattern& pattern, SparseSide side);

/// Whether the vendor's library takes a product of this constant pattern.
bool suits_vendor(const Pattern& pattern, DType dtype, std::int64_t records);

/// Runs the product in the vendor's library, and then its epilogue.
void launch_vendor_product(ScheduleBuilder& builder, const SparseStep& step, const Pattern& pattern,
                           Reference result);

/// Whether the vendor's library would run a product of these dtypes on tensor cores.
bool suits_tensor_cores(const Target& target, const MatmulStep& step);

/// Runs the product in the vendor's library, and then its epilogue, if the target allows
/// that and it should be faster. Otherwise it launches nothing and gives false.
bool launch_vendor_dense(ScheduleBuilder& builder, const MatmulStep& step, Reference result);

}  // namespace topos::detail::gpu
