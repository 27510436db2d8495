#include "backends/gpu/runtime/streams.hpp"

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

void Streams::Queue::wait(Stream& current) {
  current.wait();
  staging.rewind();
}

std::mutex& Streams::mutex_of(int number) {
  device_.refuse_if_inherited();
  return mutexes_[number];
}

void Streams::synchronize() {
  for (int number = 0; number < kStreams; ++number) {
    const std::lock_guard lock(mutex_of(number));
    if (std::optional<Queue>& queue = queues_[number]) queue->wait(queue->stream);
  }
}

Submission::Submission(Streams& streams)
    : streams_(streams),
      number_(own_stream_number()),
      lock_(streams.mutex_of(number_)),
      queue_(open(streams, number_)) {
  const std::optional<CallerStream> caller = caller_stream(streams.id_);
  if (caller) {
    callers_.emplace(streams.device_, static_cast<abi::Stream*>(caller->handle));
    // A caller may begin a capture at any time, after which its stream would record the work and
    // not run it. Ordering fails then, so it is done even where the order is already right.
    callers_->order_after(caller->scope == queue_.scope ? queue_.callers_end : queue_.end);
  }
  queue_.scope = caller ? caller->scope : StreamScopeId::none;
}

Submission::~Submission() {
  try {
    mark(queue_.end);
  } catch (const DeviceError&) {
    // No other stream needs an event once the work is done.
    queue_.scope = StreamScopeId::none;
    stream().drain();
  }
}

Streams::Queue& Submission::open(Streams& streams, int number) {
  std::optional<Streams::Queue>& queue = streams.queues_[number];
  return queue ? *queue : queue.emplace(streams.device_);
}

void Submission::order_after(int other) {
  const Event& end = streams_.queues_[other]->end;
  try {
    stream().order_after(end);
  } catch (const DeviceError&) {
    // Buffers already count this stream as ordered, and a later call will rely on that.
    end.wait();
    throw;
  }
}

void Submission::order_after_others(StreamSet set) {
  for (StreamSet others = set & ~(StreamSet{1} << number_); others != 0; others &= others - 1)
    order_after(std::countr_zero(others));
}

std::shared_ptr<DeviceBuffer> Submission::allocate(std::size_t bytes) {
  Block block = streams_.pool_.take(number_, bytes);
  auto buffer =
      std::make_shared<DeviceBuffer>(streams_.pool_, number_, bytes, std::move(block.memory));
  order_after_others(block.users);
  return buffer;
}

std::shared_ptr<DeviceBuffer> Submission::upload(std::span<const std::byte> bytes) {
  auto buffer = allocate(bytes.size());
  queue_.staging.upload(stream(), buffer->data(), bytes, [this](Event& event) { mark(event); });
  return buffer;
}

std::optional<Graph> Submission::capture(const std::function<void(Stream&)>& enqueue) {
  std::optional<Stream>& recorder = queue_.recorder;
  try {
    if (!recorder) recorder.emplace(streams_.device_);
    return recorder->capture([&] { enqueue(*recorder); });
  } catch (const DeviceError&) {
    // ROCm 6.3 leaves the stream of a spoiled capture unusable.
    recorder.reset();
    return std::nullopt;
  }
}

void Submission::mark(Event& event) {
  if (callers_) {
    callers_->record(queue_.callers_end);
    queue_.stream.order_after(queue_.callers_end);
  }
  queue_.stream.record(event);
}

}  // namespace topos::detail::gpu
