// The sampled product. Tasks are equal runs of entries, however uneven the rows are.

#include <algorithm>

#include "backends/cpu/kernel.hpp"
#include "backends/cpu/parallel.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {
namespace {

template <class T>
class SampledKernel final : public Kernel {
 public:
  SampledKernel(const SampledStep& step, const Context& context)
      : step_(step),
        capacity_(*context.plan.form(step.pattern).capacity),
        loops_(std::get<ProductLoops<T>>(product_loops(context.target))) {}

  void run(const Frame& frame, std::byte* result) const override {
    constexpr std::int64_t kTermsInATask = 1 << 16;
    const Pattern& pattern = frame.pattern(step_.pattern);
    const std::vector<std::int64_t>& offsets = pattern.offsets();
    const auto* left = reinterpret_cast<const T*>(frame.address(step_.left));
    const auto* right = reinterpret_cast<const T*>(frame.address(step_.right));
    auto* out = reinterpret_cast<T*>(result);
    frame.work.executed_edges += pattern.entries() * step_.depth;
    std::fill(out + pattern.entries(), out + capacity_, T{});

    const std::int64_t terms = std::max<std::int64_t>(step_.depth, kSampledChains);
    const std::int64_t size = divide_up(kTermsInATask, terms);
    parallel(divide_up(pattern.entries(), size), pattern.entries() * terms, [&](Tasks& tasks) {
      while (const auto task = tasks.next()) {
        const Piece entries(*task, size, pattern.entries());
        auto row = std::ranges::upper_bound(offsets, entries.begin) - offsets.begin() - 1;
        for (std::int64_t first = entries.begin; first < entries.end(); ++row) {
          const std::int64_t end = std::min(offsets[row + 1], entries.end());
          loops_.sampled_row({left + row * step_.depth, right, step_.depth,
                              pattern.columns().data() + first, end - first, out + first});
          first = end;
        }
      }
    });
  }

  std::string remark() const override { return "runs of entries"; }

 private:
  const SampledStep& step_;
  std::int64_t capacity_;
  ProductLoops<T> loops_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SampledStep& step, const Context& context) {
  return dispatch_product(context.plan.form(step.left).dtype,
                          [&]<class T>(T) -> std::unique_ptr<Kernel> {
                            return std::make_unique<SampledKernel<T>>(step, context);
                          });
}

}  // namespace topos::detail::cpu
