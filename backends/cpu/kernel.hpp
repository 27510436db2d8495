#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "backends/cpu/host_backend.hpp"
#include "backends/cpu/simd.hpp"
#include "core/plan/plan.hpp"
#include "core/runtime/profiler.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::detail::cpu {

using Parameter = std::variant<const std::byte*, const Pattern*>;

/// Where the values of a plan lie during one call, or during one run of a body. A value is aligned
/// to its elements, and the products in slack.cpp may read HostBuffer::kSlack bytes past it.
struct Frame {
  const Plan& plan;
  std::span<const Parameter> constants;
  std::span<const Parameter> arguments;
  std::span<std::byte* const> outputs;
  std::byte* arena;
  HostBackend::Work& work;
  /// Takes the time of each step, if a Profiler is active.
  std::vector<StepTiming>* timings = nullptr;

  Parameter parameter(ValueId value) const {
    const Location& place = plan.locations[value];
    if (place.kind == Location::Kind::arena) return arena + place.index;
    if (place.kind == Location::Kind::output) return outputs[place.index];
    return (place.kind == Location::Kind::constant ? constants : arguments)[place.index];
  }
  const std::byte* address(ValueId value) const { return std::get<0>(parameter(value)); }
  const Pattern& pattern(ValueId value) const { return *std::get<1>(parameter(value)); }
  /// For writing a step's own results, which nothing else holds yet.
  std::byte* target(ValueId value) const { return const_cast<std::byte*>(address(value)); }
};

/// One step, prepared. Any number of threads may run it at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// `result` is the step's first, or null if it has none. The frame has the places of the others.
  virtual void run(const Frame& frame, std::byte* result) const = 0;
  /// A line on how it runs, for the plan's summary.
  virtual std::string remark() const = 0;
  /// A step that has steps of its own adds their remarks too.
  virtual void add_remarks(std::vector<std::string>& remarks) const { remarks.push_back(remark()); }
};

/// The kernel whose `run` is `function`, which holds all that was prepared.
template <class Function>
std::unique_ptr<Kernel> kernel_of(std::string remark, Function function) {
  struct Closure final : Kernel {
    Closure(std::string line, Function body) : text(std::move(line)), work(std::move(body)) {}
    void run(const Frame& frame, std::byte* result) const override { work(frame, result); }
    std::string remark() const override { return text; }

    std::string text;
    Function work;
  };
  return std::make_unique<Closure>(std::move(remark), std::move(function));
}

/// A `Typed<T>`, for the T in which `dtype` is summed.
template <template <class> class Typed, class... Arguments>
std::unique_ptr<Kernel> kernel_summing_in(DType dtype, const Arguments&... arguments) {
  return dispatch_accumulator(dtype, [&]<class T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<Typed<T>>(arguments...);
  });
}

/// What a kernel is prepared from. The plan outlives the kernel.
struct Context {
  const Plan& plan;
  std::span<const Tensor> constants;
  /// Has the addresses of the constants, and of nothing else.
  const Frame& constants_frame;
  Target target;
};

std::unique_ptr<Kernel> make_kernel(const MapStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const RequireStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const ReduceStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const MomentsStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const ReduceWindowStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const ConcatenateStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const PadStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const RunningSumStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const SortStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const ScatterStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const MatmulStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const FoldStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const SparseStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const SampledStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const CircuitStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const ChainStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const LaneLoopStep& step, const Context& context);
std::unique_ptr<Kernel> make_kernel(const ControlStep& step, const Context& context);

template <class Kind>
concept HasKernel =
    requires(const Kind& step, const Context& context) { make_kernel(step, context); };

}  // namespace topos::detail::cpu
