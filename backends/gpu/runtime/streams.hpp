#pragma once

// Each thread has a stream of its own on a device, so its calls run in order with no event, and
// other threads' calls overlap them. A stream waits for another only to read what that one wrote,
// or to reuse memory that it read. Within a StreamScope, the caller's stream takes the place of the
// thread's own: it carries on where that left off, and that waits for it in turn.

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "backends/gpu/runtime/pool.hpp"
#include "backends/gpu/runtime/staging.hpp"
#include "core/runtime/caller_streams.hpp"

namespace topos::detail::gpu {

/// A device's streams and their memory. It is safe across threads.
class Streams {
 public:
  Streams(DeviceId id, const Device& device) : id_(id), device_(device), pool_(device) {}

  const Pool& pool() const { return pool_; }
  /// Waits for all the work that has been submitted.
  void synchronize();

 private:
  friend class Submission;

  struct Queue {
    explicit Queue(const Device& device)
        : stream(device), end(device), callers_end(device), staging(device) {}

    /// `current` is the stream of the last submission, or is ordered after it.
    void wait(Stream& current);

    /// It is ordered after every submission, in whichever stream.
    Stream stream;
    /// The scope whose stream had the last submission.
    StreamScopeId scope = StreamScopeId::none;
    /// Recorded in `stream` after each submission.
    Event end;
    /// Recorded in the stream of `scope`, and of use only while that is open: waiting for an event,
    /// HIP reads the stream that it was recorded in, which the caller may since have destroyed.
    Event callers_end;
    /// Captures graphs, so that other threads may wait for `end` meanwhile.
    std::optional<Stream> recorder;
    StagingRing staging;
  };

  /// Throws in a child of `fork`, where a thread that is gone may hold it.
  std::mutex& mutex_of(int number);

  DeviceId id_;
  const Device& device_;
  Pool pool_;
  std::array<std::mutex, kStreams> mutexes_;
  std::array<std::optional<Queue>, kStreams> queues_;
};

/// The calling thread's turn at its stream. Other threads may be given the buffers that it makes
/// once it has ended. A thread has one at a time.
class Submission {
 public:
  explicit Submission(Streams& streams);
  ~Submission();
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

  /// Below `kStreams`. Threads share a number only when there are more of them.
  int number() const { return number_; }
  Stream& stream() { return callers_ ? *callers_ : queue_.stream; }
  StreamScopeId scope() const { return queue_.scope; }

  /// Memory for this submission's work to write.
  std::shared_ptr<DeviceBuffer> allocate(std::size_t bytes);
  /// Lets work from now on read `buffer`, and returns its address.
  template <class T = std::byte>
  T* use(const DeviceBuffer& buffer) {
    if (buffer.add_user(number_)) order_after(buffer.writer());
    return buffer.data<T>();
  }
  /// `bytes` are the caller's again on return.
  std::shared_ptr<DeviceBuffer> upload(std::span<const std::byte> bytes);

  /// Records what `enqueue` puts in the stream that it is given. It gives nothing if the capture
  /// fails, as any thread of the program can make it; the work may still be launched directly.
  std::optional<Graph> capture(const std::function<void(Stream&)>& enqueue);
  /// Records `event` after the work so far. It stays valid when the caller's stream is gone.
  void mark(Event& event);
  /// Work from now on follows all that has been submitted to the other streams of `set`.
  void order_after_others(StreamSet set);
  void wait() { queue_.wait(stream()); }

 private:
  static Streams::Queue& open(Streams& streams, int number);
  void order_after(int other);

  Streams& streams_;
  int number_;
  std::lock_guard<std::mutex> lock_;
  Streams::Queue& queue_;
  std::optional<Stream> callers_;
};

}  // namespace topos::detail::gpu
