#pragma once

// Each thread has a stream of its own on a device, so its calls run in order with no event, and
// other threads' calls overlap them. A stream waits for another only to read what that one wrote,
// or to reuse memory that it read.

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "backends/gpu/runtime/pool.hpp"

namespace topos::detail::gpu {

/// A device's streams and their memory. It is safe across threads.
class Streams {
 public:
  explicit Streams(const Device& device) : device_(device), pool_(device) {}

  const Pool& pool() const { return pool_; }
  /// Waits for all the work that has been submitted.
  void synchronize();

 private:
  friend class Submission;

  struct Queue {
    explicit Queue(const Device& device) : stream(device), end(device) {}

    void wait();

    Stream stream;
    /// Recorded after each submission.
    Event end;
    /// Captures graphs, so that other threads may wait for `end` meanwhile.
    std::optional<Stream> recorder;
    /// Host memory that uploads may not have read yet.
    std::vector<std::shared_ptr<const void>> sources;
    std::size_t source_bytes = 0;
  };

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
  Stream& stream() { return queue_.stream; }

  /// Memory for this submission's work to write.
  std::shared_ptr<DeviceBuffer> allocate(std::size_t bytes);
  /// Lets work from now on read `buffer`, and returns its address.
  template <class T = std::byte>
  T* use(const DeviceBuffer& buffer) {
    if (buffer.add_user(number_)) order_after(buffer.writer());
    return buffer.data<T>();
  }
  /// `owner` keeps `bytes` alive and unchanged.
  std::shared_ptr<DeviceBuffer> upload(std::span<const std::byte> bytes,
                                       std::shared_ptr<const void> owner);

  /// Records what `enqueue` puts in the stream that it is given.
  Graph capture(const std::function<void(Stream&)>& enqueue);
  void wait() { queue_.wait(); }

 private:
  static Streams::Queue& open(Streams& streams, int number);
  void order_after(int other);

  Streams& streams_;
  int number_;
  std::lock_guard<std::mutex> lock_;
  Streams::Queue& queue_;
};

}  // namespace topos::detail::gpu
