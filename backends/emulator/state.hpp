#pragma once

// What the entries of the table share: each device's memory and streams, and the rules of capture.

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "backends/emulator/memory.hpp"
#include "backends/emulator/queue.hpp"
#include "backends/gpu/driver/abi.h"

namespace topos::abi {

struct Stream {
  struct Capture {
    std::vector<plugin::Operation> operations;
    /// The call that spoiled the capture, if one did.
    const char* forbidden;
  };
  std::shared_ptr<plugin::Queue> queue = std::make_shared<plugin::Queue>();
  std::optional<Capture> capture;
  /// Another thread has spoiled a capture of it. As under ROCm 6.3, it then takes no more work.
  bool is_ruined = false;
};

}  // namespace topos::abi

namespace topos::plugin {

struct Device {
  Heap memory;
  /// Host memory whose copies do not block.
  Heap pinned;
  std::set<abi::Stream*> capturing_streams;
  std::set<std::shared_ptr<Queue>> queues;

  /// Faults stay with their streams, to be reported by a wait.
  void finish() {
    for (const std::shared_ptr<Queue>& queue : queues) {
      queue->advance(queue->end());
    }
  }
};

Device& state(int device);

/// Held by every call that touches a device or a link, so kernels run one at a time.
inline std::mutex device_mutex;

/// The stream that this thread is capturing, if any.
inline thread_local abi::Stream* capturing = nullptr;

/// Spoils this thread's capture, if it has one, and says whether it did.
bool spoil_capture(const char* call);
/// Spoils it and throws.
void forbid_in_capture(const char* call);

/// Does to every capture on the device what another thread's wait for the device does.
void ruin_captures(int device);
void refuse_if_ruined(const abi::Stream* stream);

void require_device_memory(int device, const char* role, const void* address, std::size_t bytes);

/// Into the stream's capture if it has one, and else into its queue.
void enqueue(abi::Stream* stream, Operation operation);

/// Checks once now, as a runtime would, and again before the work, when the memory may be gone.
template <class Check, class Work>
void enqueue_checked(abi::Stream* stream, Check check, Work work) {
  check();
  enqueue(stream, [check, work] {
    check();
    work();
  });
}

/// Destroys what pending work may still use.
template <class Handle>
void destroy_after_work(int device, Handle* handle) {
  spoil_capture("destroying a module, a graph or a product");
  state(device).finish();
  delete handle;
}

}  // namespace topos::plugin
