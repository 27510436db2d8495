#pragma once

#include <array>
#include <memory>
#include <vector>

#include "backends/gpu/runtime/device_pattern.hpp"
#include "backends/gpu/runtime/frame.hpp"
#include "core/runtime/backend.hpp"

namespace topos::detail::gpu {

/// A schedule with its kernels compiled and its constants on the device.
class GpuExecutable final : public Executable {
 public:
  GpuExecutable(Context& context, Schedule schedule, std::span<const Tensor> constants);

  std::vector<BufferRef> run(std::span<const Argument> arguments) override;
  std::vector<BufferRef> run_donating(std::span<const Argument> arguments,
                                      Donation& donation) override;
  PlanSummary summary() const override;

 private:
  /// Device memory, and the slot that its address goes in.
  struct Bound {
    std::int64_t slot;
    DeviceBufferRef buffer;
  };

  void bind_pattern(const PatternBinding& binding, const PatternRef& pattern,
                    std::vector<Bound>& bound);
  /// The buffers of the arguments that the kernels read.
  std::vector<Bound> bind_arguments(std::span<const Argument> arguments);
  Frame& frame_for(Submission& submission);
  /// The error words of the constants and the arguments that may hold a fault.
  std::vector<ErrorWordRef> inherited_errors(std::span<const Argument> arguments) const;
  /// Null if neither the call nor what it reads can have faulted.
  ErrorWordRef error_word_for(Submission& submission, std::span<const ErrorWordRef> inherited);
  void count_edges(const Frame& frame, std::span<const Argument> arguments);

  Context& context_;
  Schedule schedule_;
  LoadedKernels kernels_;
  std::uint64_t first_condition_;
  std::vector<Bound> constants_;
  std::vector<ErrorWordRef> constant_errors_;
  /// For each counted product, the entries of its pattern if that is a constant.
  std::vector<std::int64_t> constant_entries_;
  /// One for each stream that has run it.
  std::array<std::unique_ptr<Frame>, kStreams> frames_;
};

}  // namespace topos::detail::gpu
