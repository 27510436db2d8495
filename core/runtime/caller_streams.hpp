#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "topos/device.hpp"

namespace topos::detail {

/// Names one StreamScope. No number is used twice, as the address of a stream may be.
enum class StreamScopeId : std::uint64_t { none };

struct CallerStream {
  DeviceId device;
  void* handle;
  StreamScopeId scope;
};

/// True for a card, real or emulated.
bool has_streams(DeviceId device);

/// That of this thread's innermost StreamScope for `device`, unless it names no stream.
std::optional<CallerStream> caller_stream(DeviceId device);

/// True if that scope has DLPack's stream -1: the caller itself waits for what it is lent.
bool caller_synchronizes(DeviceId device);

/// The caller's memory, while queued work may still read it. Destroying it waits for that work, and
/// gives the memory back.
class PendingRelease {
 public:
  PendingRelease() = default;
  PendingRelease(const PendingRelease&) = delete;
  PendingRelease& operator=(const PendingRelease&) = delete;
  virtual ~PendingRelease() = default;

  /// Never waits.
  virtual bool is_due() const noexcept = 0;
};

/// Keeps `release` until it is seen to be due, or this thread's innermost scope for `device` ends.
void keep_in_scope(DeviceId device, std::unique_ptr<PendingRelease> release);

/// Runs those of this thread's releases that are due. They are the caller's code, which may use the
/// library, so call it outside any submission.
void run_due_releases() noexcept;

}  // namespace topos::detail
