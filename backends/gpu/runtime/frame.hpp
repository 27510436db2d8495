#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backends/gpu/runtime/context.hpp"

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

  /// Writes the slots that have changed, and runs the commands.
  void run(Submission& submission);

 private:
  void write_table(Stream& stream);
  void enqueue(Stream& stream);
  void enqueue(Stream& stream, const KernelLaunch& launch);
  void enqueue(Stream& stream, const VendorProduct& product);
  void enqueue(Stream& stream, const VendorDense& product);
  template <class T = void>
  T* address(Reference reference) const;
  SpmmOperands operands_of(const VendorProduct& product) const;
  DenseOperands operands_of(const VendorDense& product) const;
  /// The addresses that a graph of the commands would hold.
  std::vector<const void*> frozen_addresses() const;

  Context& context_;
  const Schedule& schedule_;
  const LoadedKernels& kernels_;

  DeviceBufferRef table_;
  /// The table as it will be for the next call, and which of its pieces the device lacks.
  std::vector<std::int64_t> words_;
  std::vector<bool> stale_;

  /// Each is prepared when it first runs.
  std::map<const VendorProduct*, Spmm> products_;
  std::map<const VendorDense*, Dense> dense_products_;
  /// Kernels find everything through the table, so most schedules have one graph. The vendor's
  /// products take addresses, of which the pool hands out the same few again and again. A graph
  /// is captured when its addresses are seen for the second time.
  std::map<std::vector<const void*>, std::optional<Graph>> graphs_;
};

}  // namespace topos::detail::gpu
