#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backends/gpu/runtime/context.hpp"
#include "backends/gpu/runtime/step_watch.hpp"

namespace topos::detail::gpu {

/// A schedule's kernels on a device.
struct LoadedKernels {
  LoadedKernels(Context& context, const Schedule& schedule);

  Module module;
  /// As in `Schedule::kernels`.
  std::vector<Kernel> steps;
  Kernel write_table;
  Kernel inherit_fault;
  /// Only if the schedule has patterns.
  Kernel search_lines;
};

/// What one stream keeps between its calls of one schedule: the table that its kernels read, and
/// its graph. Every member function runs in a Submission to that stream.
class Frame {
 public:
  Frame(Context& context, const Schedule& schedule, const LoadedKernels& kernels,
        Submission& submission);

  void set_address(std::int64_t slot, const void* address);
  void set_number(std::int64_t slot, std::int64_t number);

  /// `fault` is the call's error word on the device, if it has one.
  void begin_call(Submission& submission, const void* fault);
  /// Writes the slots that have changed, and runs the plan's steps from `first` up to `last`.
  void run_steps(Submission& submission, std::size_t first, std::size_t last);
  void end_call(Submission& submission);
  /// How many times the last call ran one of `Schedule::bodies`.
  std::int64_t runs_of(std::size_t body) const { return body_runs_[body]; }

 private:
  class DeviceSequencer;

  struct Recording {
    std::optional<Graph> graph;
    /// The runs after the first that found no graph.
    std::uint64_t runs_without = 0;
  };

  /// Some steps of the whole plan or of a body.
  void run(Submission& submission, const Plan& plan, std::span<const Command> commands,
           const StepEnds& step_ends, std::size_t first, std::size_t last);
  void run(Submission& submission, std::span<const Command> commands);
  void run(Submission& submission, const Control& control);
  /// For commands among which is no Control.
  void run_stretch(Submission& submission, std::span<const Command> commands);
  void write_table(Stream& stream);
  void enqueue(Stream& stream, std::span<const Command> commands);
  void enqueue(Stream& stream, const KernelLaunch& launch);
  void enqueue(Stream& stream, const VendorProduct& product);
  void enqueue(Stream& stream, const VendorDense& product);
  std::byte* address(Reference reference) const;
  SpmmOperands operands_of(const VendorProduct& product) const;
  DenseOperands operands_of(const VendorDense& product) const;
  /// The addresses that a graph of the commands would hold.
  std::vector<const void*> frozen_addresses(std::span<const Command> commands) const;

  Context& context_;
  const Schedule& schedule_;
  const LoadedKernels& kernels_;

  DeviceBufferRef table_;
  /// The table as it will be for the next call, and which of its pieces the device lacks.
  std::vector<std::int64_t> words_;
  std::vector<bool> stale_;
  const void* fault_ = nullptr;
  std::vector<std::int64_t> body_runs_;
  /// Whether the call at hand runs a step at a time, with no graph.
  bool is_watched_ = false;
  std::optional<StepWatch> watch_;

  /// Each is prepared when it first runs.
  std::map<const VendorProduct*, Spmm> products_;
  std::map<const VendorDense*, Dense> dense_products_;
  /// Kernels find everything through the table, so most stretches have one graph. The vendor's
  /// products take addresses, of which the pool hands out the same few again and again. A graph
  /// is captured when its addresses are seen for the second time.
  /// Stretches are known by their first command and their length.
  std::map<std::pair<const Command*, std::size_t>, std::map<std::vector<const void*>, Recording>>
      graphs_;
};

}  // namespace topos::detail::gpu
