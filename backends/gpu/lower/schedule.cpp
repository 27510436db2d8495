#include "backends/gpu/lower/schedule.hpp"

#include <algorithm>
#include <stdexcept>

#include "backends/gpu/lower/steps.hpp"
#include "core/tensor/function_ref.hpp"

namespace topos::detail::gpu {
namespace {

using Refusal = std::optional<std::string>;

template <class Kind>
concept Lowerable =
    requires(ScheduleBuilder& builder, const Kind& step) { lower(builder, step, Reference{}); };

Refusal refuse(const Candidate& candidate, const ClosedProgram& closed, const Target& target) {
  return refusal_of(
      candidate, [](const Lowerable auto&) {},
      Overloaded{
          [&](const SparseChain& chain) { return refuse_chain(chain.step, closed, target); },
          [](const WindowProduct& product) {
            const Refusal left = refuse_image(product.left);
            return left ? left : refuse_image(product.right);
          },
          [](const ReduceWindow& window) { return refuse_window(window); },
      });
}

Repertoire repertoire_for(const ClosedProgram& closed, const Target& target) {
  const auto shared = std::make_shared<const ClosedProgram>(closed);
  return {
      [shared, &target](const Candidate& candidate) { return refuse(candidate, *shared, target); },
      [shared, &target](const ProgramRef& body, std::span<const std::size_t> constants) {
        ClosedProgram inner{body};
        for (const std::size_t number : constants)
          inner.constants.push_back(shared->constants[number]);
        return repertoire_for(inner, target);
      }};
}

}  // namespace

void lower_steps(ScheduleBuilder& builder) {
  for (const Step& step : builder.plan().steps) {
    const Reference result =
        step.results.empty() ? Reference{} : builder.value(step.results.front());
    const auto lower_work = [&]<class Kind>(const Kind& work) {
      if constexpr (Lowerable<Kind> || !PatternStep<Kind>) return lower(builder, work, result);
      throw std::logic_error("gpu: a pattern without a kernel was elected");
    };
    std::visit(lower_work, step.work);
    builder.end_step();
  }
}

Schedule make_schedule(const ClosedProgram& closed, const Target& target) {
  ScheduleBuilder builder(make_plan(closed.program, repertoire_for(closed, target)),
                          closed.constants, target);
  lower_steps(builder);
  return std::move(builder).finish();
}

Launch launch_over(const Limits& limits, std::int64_t items, int per_block, int threads) {
  // Enough that the last blocks to finish leave the device idle for little of the time.
  constexpr std::int64_t kBlocksPerMultiprocessor = 64;
  const std::int64_t blocks = std::clamp<std::int64_t>(
      parts(items, per_block), 1, limits.multiprocessors * kBlocksPerMultiprocessor);
  return {{static_cast<std::uint32_t>(blocks)}, {static_cast<std::uint32_t>(threads)}};
}

}  // namespace topos::detail::gpu
