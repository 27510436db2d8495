#include "backends/gpu/runtime/streams.hpp"

#include <algorithm>
#include <bit>

namespace topos::detail::gpu {
namespace {

/// How many threads have each stream number.
std::array<std::atomic<int>, kStreams> thread_counts;

/// The least used stream number, which a thread holds until it ends. A new thread then inherits
/// the memory and the graphs of one that has gone.
class StreamNumber {
 public:
  StreamNumber() {
    for (int holders = 0;; ++holders) {
      for (number_ = 0; number_ < kStreams; ++number_) {
        int expected = holders;
        if (thread_counts[number_].compare_exchange_strong(expected, holders + 1)) return;
      }
    }
  }
  ~StreamNumber() { --thread_counts[number_]; }
  StreamNumber(const StreamNumber&) = delete;
  StreamNumber& operator=(const StreamNumber&) = delete;

  int get() const { return number_; }

 private:
  int number_ = 0;
};

int own_stream_number() {
  // The number itself outlives its holder, for tensors that are used while the thread ends.
  thread_local const int number = [] {
    thread_local const StreamNumber holder;
    return holder.get();
  }();
  return number;
}

}  // namespace

void Streams::Queue::wait() {
  stream.wait();
  sources.clear();
  source_bytes = 0;
}

void Streams::synchronize() {
  for (int number = 0; number < kStreams; ++number) {
    const std::lock_guard lock(mutexes_[number]);
    if (queues_[number]) queues_[number]->wait();
  }
}

Submission::Submission(Streams& streams)
    : streams_(streams),
      number_(own_stream_number()),
      lock_(streams.mutexes_[number_]),
      queue_(open(streams, number_)) {}

Submission::~Submission() {
  try {
    queue_.stream.record(queue_.end);
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
    // Only a device that has failed for good refuses this, and its next wait reports why.
  }
}

Streams::Queue& Submission::open(Streams& streams, int number) {
  std::optional<Streams::Queue>& queue = streams.queues_[number];
  return queue ? *queue : queue.emplace(streams.device_);
}

void Submission::order_after(int other) { queue_.stream.order_after(streams_.queues_[other]->end); }

std::shared_ptr<DeviceBuffer> Submission::allocate(std::size_t bytes) {
  Block block = streams_.pool_.take(number_, bytes);
  auto buffer =
      std::make_shared<DeviceBuffer>(streams_.pool_, number_, bytes, std::move(block.memory));
  for (StreamSet others = block.users & ~(StreamSet{1} << number_); others != 0;
       others &= others - 1) {
    order_after(std::countr_zero(others));
  }
  return buffer;
}

std::shared_ptr<DeviceBuffer> Submission::upload(std::span<const std::byte> bytes,
                                                 std::shared_ptr<const void> owner) {
  // Sources are let go at the next wait, or here once they weigh this much.
  constexpr std::size_t kMostSourceBytes = std::size_t{64} << 20;
  constexpr std::size_t kLeastWeight = 4096;
  auto buffer = allocate(bytes.size());
  if (bytes.empty()) return buffer;
  queue_.sources.push_back(std::move(owner));
  queue_.source_bytes += std::max(bytes.size(), kLeastWeight);
  queue_.stream.upload(buffer->data(), bytes.data(), bytes.size());
  if (queue_.source_bytes > kMostSourceBytes) wait();
  return buffer;
}

Graph Submission::capture(const std::function<void(Stream&)>& enqueue) {
  Stream& recorder = queue_.recorder ? *queue_.recorder : queue_.recorder.emplace(streams_.device_);
  return recorder.capture([&] { enqueue(recorder); });
}

}  // namespace topos::detail::gpu
