// A task owns some outer indices and a strip of the inner ones, and applies every update to them in
// turn. No two threads touch one element, so the order is the reference's with no atomics.

#include <algorithm>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::detail::cpu {
namespace {

class ScatterKernel final : public Kernel {
 public:
  ScatterKernel(const ScatterStep& step, Target target)
      : step_(step),
        base_(step.base, target, step.outer * step.length * step.inner),
        indices_(step.indices, target, step.count),
        updates_(step.updates, target, step.count * step.inner) {}

  void run(const Frame& frame, std::byte* result) const override {
    base_.write_all(frame, step_.outer * step_.length * step_.inner, result);
    HostBuffer indices(step_.count * sizeof(std::int64_t));
    indices_.write_all(frame, step_.count, indices.data());
    if (step_.write == Write::add) {
      dispatch_accumulator(step_.base.dtype(), [&]<class T>(T) {
        apply(frame, indices.data<std::int64_t>(), reinterpret_cast<T*>(result),
              [](T& to, T by) { to += by; });
      });
    } else {
      dispatch_width(base_.size(), [&]<class T>(T) {
        apply(frame, indices.data<std::int64_t>(), reinterpret_cast<T*>(result),
              [](T& to, T by) { to = by; });
      });
    }
  }

  std::string remark() const override { return "updates in turn, by strips of columns"; }

 private:
  template <class T, class Update>
  void apply(const Frame& frame, const std::int64_t* indices, T* result, Update update) const {
    const std::int64_t inner = step_.inner;
    const std::int64_t strips = divide_up(inner, kStrip);
    // Rows that are shorter than a strip are read several at a time.
    const std::int64_t together = std::max<std::int64_t>(kStrip / inner, 1);
    parallel(step_.outer * strips, step_.outer * step_.count * inner, [&](Tasks& tasks) {
      Strips::Evaluator updates(updates_, frame);
      while (const auto task = tasks.next()) {
        const std::int64_t outer = *task / strips;
        const Piece columns(*task % strips, kStrip, inner);
        for (std::int64_t some = 0; some * together < step_.count; ++some) {
          const Piece rows(some, together, step_.count);
          const auto* from = static_cast<const T*>(
              updates.read((outer * step_.count + rows.begin) * inner + columns.begin,
                           rows.count * columns.count));
          for (std::int64_t row = rows.begin; row < rows.end(); ++row, from += columns.count) {
            if (indices[row] == step_.length) continue;
            T* to = result + (outer * step_.length + indices[row]) * inner + columns.begin;
            for (std::int64_t i = 0; i < columns.count; ++i) update(to[i], from[i]);
          }
        }
      }
    });
  }

  const ScatterStep& step_;
  Strips base_, indices_, updates_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ScatterStep& step, const Context& context) {
  return std::make_unique<ScatterKernel>(step, context.target);
}

}  // namespace topos::detail::cpu
