// Loads the operand into the result, and then sums in place, a range of lines a task.

#include <numeric>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::detail::cpu {
namespace {

template <class T>
void sum_in_place(const RunningSumStep& step, T* data, Piece outers, Piece columns) {
  const std::int64_t inner = step.inner;
  for (std::int64_t outer = outers.begin; outer < outers.end(); ++outer) {
    T* row = data + outer * step.length * inner + columns.begin;
    if (inner == 1) {
      std::partial_sum(row, row + step.length, row);
      continue;
    }
    for (std::int64_t k = 1; k < step.length; ++k, row += inner) {
      for (std::int64_t i = 0; i < columns.count; ++i) row[inner + i] += row[i];
    }
  }
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const RunningSumStep& step, const Context& context) {
  const std::int64_t elements = step.outer * step.length * step.inner;
  Strips operand(step.load, context.target, elements);
  auto run = [&step, elements, load = std::move(operand)](const Frame& frame, std::byte* result) {
    load.write_all(frame, elements, result);
    const std::int64_t strips = divide_up(step.inner, kStrip);
    const std::int64_t together = divide_up(kStrip, step.inner);
    parallel_for(divide_up(step.outer, together) * strips, elements, [&](std::int64_t task) {
      dispatch_accumulator(step.load.dtype(), [&]<class T>(T) {
        sum_in_place(step, reinterpret_cast<T*>(result), Piece(task / strips, together, step.outer),
                     Piece(task % strips, kStrip, step.inner));
      });
    });
  };
  return kernel_of("strips, summed in place", std::move(run));
}

}  // namespace topos::detail::cpu
