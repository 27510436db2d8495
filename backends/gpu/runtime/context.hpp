#pragma once

#include <atomic>
#include <cstdint>

#include "backends/gpu/runtime/faults.hpp"
#include "backends/gpu/runtime/streams.hpp"
#include "topos/device.hpp"

namespace topos::detail::gpu {

/// What all the plans on one device share. It is safe across threads.
struct Context {
  Context(DeviceId device_id, const Device& card);

  /// Waits for the submission's stream, and throws the fault in `error` if there is one.
  void wait_and_check(Submission& submission, const ErrorWord* error);

  DeviceId id;
  const Device& device;
  Streams streams;
  Conditions conditions;

  /// An i64 that chains add to, since only the device knows how many records they dropped.
  Allocation chain_edges;
  /// Those of the other sparse products.
  std::atomic<std::int64_t> product_edges = 0;
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> compilations = 0;
  /// Calls that ran as one graph.
  std::atomic<std::int64_t> replays = 0;
};

}  // namespace topos::detail::gpu
