// Loads the operand into the result, and then sums in place, a range of lines a task.

#include <numeric>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::detail::cpu {
namespace {

class RunningSumKernel final : public Kernel {
 public:
  RunningSumKernel(const RunningSumStep& step, Target target)
      : step_(step),
        elements_(step.outer * step.length * step.inner),
        load_(step.load, target, elements_) {}

  void run(const Frame& frame, std::byte* result) const override {
    load_.write_all(frame, elements_, result);
    const std::int64_t strips = divide_up(step_.inner, kStrip);
    const std::int64_t together = divide_up(kStrip, step_.inner);
    parallel(divide_up(step_.outer, together) * strips, elements_, [&](Tasks& tasks) {
      while (const auto task = tasks.next()) {
        dispatch_accumulator(step_.load.dtype(), [&]<class T>(T) {
          sum(reinterpret_cast<T*>(result), Piece(*task / strips, together, step_.outer),
              Piece(*task % strips, kStrip, step_.inner));
        });
      }
    });
  }

  std::string remark() const override { return "strips, summed in place"; }

 private:
  template <class T>
  void sum(T* data, Piece outers, Piece columns) const {
    const std::int64_t inner = step_.inner;
    for (std::int64_t outer = outers.begin; outer < outers.end(); ++outer) {
      T* row = data + outer * step_.length * inner + columns.begin;
      if (inner == 1) {
        std::partial_sum(row, row + step_.length, row);
        continue;
      }
      for (std::int64_t k = 1; k < step_.length; ++k, row += inner) {
        for (std::int64_t i = 0; i < columns.count; ++i) row[inner + i] += row[i];
      }
    }
  }

  const RunningSumStep& step_;
  std::int64_t elements_;
  Strips load_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const RunningSumStep& step, const Context& context) {
  return std::make_unique<RunningSumKernel>(step, context.target);
}

}  // namespace topos::detail::cpu
