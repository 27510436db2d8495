// A task owns some outer indices and a strip of the inner ones, and applies every update to them in
// turn. No two threads touch one element, so the order is the reference's with no atomics.

#include <algorithm>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::detail::cpu {
namespace {

template <class T, class Update>
void apply_updates(const ScatterStep& step, const Strips& updates, const Frame& frame,
                   const std::int64_t* indices, T* result, Update update) {
  const std::int64_t inner = step.inner;
  const std::int64_t strips = divide_up(inner, kStrip);
  // Rows that are shorter than a strip are read several at a time.
  const std::int64_t together = std::max<std::int64_t>(kStrip / inner, 1);
  parallel(step.outer * strips, step.outer * step.count * inner, [&](Tasks& tasks) {
    Strips::Evaluator reader(updates, frame);
    while (const auto task = tasks.next()) {
      const std::int64_t outer = *task / strips;
      const Piece columns(*task % strips, kStrip, inner);
      for (std::int64_t some = 0; some * together < step.count; ++some) {
        const Piece rows(some, together, step.count);
        const auto* from = static_cast<const T*>(reader.read(
            (outer * step.count + rows.begin) * inner + columns.begin, rows.count * columns.count));
        for (std::int64_t row = rows.begin; row < rows.end(); ++row, from += columns.count) {
          if (indices[row] == step.length) continue;
          T* to = result + (outer * step.length + indices[row]) * inner + columns.begin;
          for (std::int64_t i = 0; i < columns.count; ++i) update(to[i], from[i]);
        }
      }
    }
  });
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ScatterStep& step, const Context& context) {
  const std::int64_t elements = step.outer * step.length * step.inner;
  auto run = [&step, elements, base = Strips(step.base, context.target, elements),
              indices = Strips(step.indices, context.target, step.count),
              updates = Strips(step.updates, context.target, step.count * step.inner)](
                 const Frame& frame, std::byte* result) {
    base.write_all(frame, elements, result);
    HostBuffer rows(step.count * sizeof(std::int64_t));
    indices.write_all(frame, step.count, rows.data());
    if (step.write == Write::add) {
      dispatch_accumulator(step.base.dtype(), [&]<class T>(T) {
        apply_updates(step, updates, frame, rows.data<std::int64_t>(), reinterpret_cast<T*>(result),
                      [](T& to, T by) { to += by; });
      });
    } else {
      dispatch_width(base.size(), [&]<class T>(T) {
        apply_updates(step, updates, frame, rows.data<std::int64_t>(), reinterpret_cast<T*>(result),
                      [](T& to, T by) { to = by; });
      });
    }
  };
  return kernel_of("updates in turn, by strips of columns", std::move(run));
}

}  // namespace topos::detail::cpu
