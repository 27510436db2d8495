#include "core/runtime/caller_streams.hpp"

#include <atomic>
#include <list>
#include <memory>

#include "core/runtime/backend.hpp"
#include "core/tensor/fail.hpp"
#include "topos/interop.hpp"

namespace topos {
namespace detail {
namespace {

// The numbers that DLPack gives in place of a stream's address.
constexpr std::intptr_t kNoSynchronization = -1;
constexpr std::intptr_t kLastDefaultStream = 2;

struct OpenStream {
  CallerStream stream;
  OpenStream* outer;
  /// In the order in which they will be due.
  std::list<std::unique_ptr<PendingRelease>> releases;

  bool names_no_stream() const {
    return reinterpret_cast<std::intptr_t>(stream.handle) == kNoSynchronization;
  }

  /// The release leaves the list first, since giving memory back may end or add others.
  void run_oldest_release() {
    const std::unique_ptr<PendingRelease> oldest = std::move(releases.front());
    releases.pop_front();
  }
};

/// A plain pointer, so that tensors may still be used while the thread ends.
thread_local OpenStream* innermost_stream = nullptr;
std::atomic<std::uint64_t> stream_scopes_opened{0};

OpenStream* innermost_stream_of(DeviceId device) {
  OpenStream* open = innermost_stream;
  while (open != nullptr && open->stream.device != device) open = open->outer;
  return open;
}

}  // namespace

bool has_streams(DeviceId device) {
  return device.is_gpu() || device.kind() == DeviceKind::emu32 ||
         device.kind() == DeviceKind::emu64;
}

std::optional<CallerStream> caller_stream(DeviceId device) {
  const OpenStream* open = innermost_stream_of(device);
  if (open == nullptr || open->names_no_stream()) return std::nullopt;
  return open->stream;
}

bool caller_synchronizes(DeviceId device) {
  const OpenStream* open = innermost_stream_of(device);
  return open != nullptr && open->names_no_stream();
}

void keep_in_scope(DeviceId device, std::unique_ptr<PendingRelease> release) {
  innermost_stream_of(device)->releases.push_back(std::move(release));
}

void run_due_releases() noexcept {
  for (OpenStream* open = innermost_stream; open != nullptr; open = open->outer) {
    while (!open->releases.empty() && open->releases.front()->is_due()) open->run_oldest_release();
  }
}

}  // namespace detail

StreamScope::StreamScope(DeviceId device, void* stream) {
  using namespace detail;
  const auto number = reinterpret_cast<std::intptr_t>(stream);
  // An emulator has no default stream.
  const std::intptr_t least = device.is_gpu() ? 0 : kLastDefaultStream + 1;
  if (!has_streams(device) || (number < least && number != kNoSynchronization)) {
    fail("StreamScope: {} has no such stream; expected a GPU, and one of its streams or -1",
         device);
  }
  backend_of(device);
  innermost_stream =
      new OpenStream{{device, stream, StreamScopeId{++stream_scopes_opened}}, innermost_stream};
}

StreamScope::~StreamScope() {
  const std::unique_ptr<detail::OpenStream> closed(detail::innermost_stream);
  while (!closed->releases.empty()) closed->run_oldest_release();
  detail::innermost_stream = closed->outer;
}

}  // namespace topos
