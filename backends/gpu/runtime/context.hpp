#pragma once

#include <atomic>
#include <cstdint>

#include "backends/gpu/driver/ranges_abi.h"
#include "backends/gpu/runtime/faults.hpp"
#include "backends/gpu/runtime/streams.hpp"
#include "topos/device.hpp"

namespace topos::detail::gpu {

/// What all the plans on one device share. It is safe across threads.
struct Context {
  Context(DeviceId device_id, const Device& card);

  /// Through the kernel cache.
  Compiled compile(const std::string& source);
  /// Waits for the submission's stream, and throws the fault in `error` if there is one.
  void wait_and_check(Submission& submission, const ErrorWord* error);
  /// See `Backend::throw_unread_fault`.
  void throw_unread_fault();
  /// Waits for the submission's stream.
  std::int64_t read_chain_edges(Submission& submission) const;

  DeviceId id;
  const Device& device;
  Streams streams;
  Conditions conditions;
  UnreadWords unread;
  /// Null unless the driver has them. A profiled call puts one around each step.
  const abi::Ranges* ranges;
  /// Whether every other call does so too, as `TOPOS_NVTX=1` asks.
  bool marks_every_call;

  /// An i64 that chains add to, since only the device knows how many records they dropped.
  Allocation chain_edges;
  /// Those of the other sparse products.
  std::atomic<std::int64_t> product_edges = 0;
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> compilations = 0;
  /// Calls, or runs of a body, that were one graph.
  std::atomic<std::int64_t> replays = 0;
  /// The times that a scan or a branch waited for a count, a predicate or an index.
  std::atomic<std::int64_t> read_backs = 0;
};

}  // namespace topos::detail::gpu
