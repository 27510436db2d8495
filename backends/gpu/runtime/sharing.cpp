// Device memory that the caller's own work touches too.

#include <memory>

#include "backends/gpu/backend.hpp"

namespace topos::detail::gpu {
namespace {

/// True if the caller's work since `scope` opened is in the stream of `submission`.
bool is_in(const Submission& submission, StreamScopeId scope) {
  return scope != StreamScopeId::none && submission.scope() == scope;
}

/// For a destructor. Only a device that has failed for good refuses to order or to wait, and then
/// nothing runs on it.
template <class Work>
void unless_failed(Work work) noexcept {
  try {
    work();
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// A stream of the caller's can reuse memory in order, but whoever owns the memory may give it to
/// another: PyTorch's allocator knows only the stream that allocated it.
class ReleaseAfterEvent final : public PendingRelease {
 public:
  ReleaseAfterEvent(Stream& stream, std::shared_ptr<const void> memory)
      : memory_(std::move(memory)), read_(stream.device()) {
    stream.record(read_);
  }
  ~ReleaseAfterEvent() override {
    unless_failed([this] { read_.wait(); });
  }

  bool is_due() const noexcept override {
    bool done = false;
    unless_failed([&] { done = read_.done(); });
    return done;
  }

 private:
  std::shared_ptr<const void> memory_;
  Event read_;
};

/// Sees to it that `memory` is neither written nor let go of while `users` may read it.
void end_borrowing(Context& context, const std::shared_ptr<const void>& memory, StreamSet users,
                   StreamScopeId scope) {
  try {
    Submission last(context.streams);
    last.order_after_others(users);
    if (!is_in(last, scope)) {
      last.wait();
    } else if (memory.use_count() > 0) {
      keep_in_scope(context.id, std::make_unique<ReleaseAfterEvent>(last.stream(), memory));
    }
  } catch (const DeviceError&) {
    // There is no event to be had, or the caller's stream has begun a capture.
    context.streams.synchronize();
  }
}

}  // namespace

/// If `memory` owns anything, that is kept until the device has finished reading.
BufferRef GpuBackend::borrow(const std::shared_ptr<const void>& memory, std::size_t bytes) {
  int writer = 0;
  StreamScopeId scope = StreamScopeId::none;
  {
    // As far as other streams can tell, this submission writes it.
    const Submission submission(context_.streams);
    writer = submission.number();
    scope = submission.scope();
  }
  return {new DeviceBuffer(writer, memory.get(), bytes),
          [this, memory, scope](const DeviceBuffer* buffer) {
            const std::unique_ptr<const DeviceBuffer> ended(buffer);
            run_due_releases();
            unless_failed([&] { end_borrowing(context_, memory, ended->users(), scope); });
          }};
}

std::shared_ptr<const void> GpuBackend::lend(const BufferRef& buffer) {
  const DeviceBuffer& lent = on_device(buffer);
  const void* address = nullptr;
  StreamScopeId scope = StreamScopeId::none;
  {
    Submission submission(context_.streams);
    address = submission.use(lent);
    scope = submission.scope();
    const bool must_wait = scope == StreamScopeId::none && !caller_synchronizes(context_.id);
    if (must_wait || (lent.error && !lent.error->is_clear))
      context_.wait_and_check(submission, lent.error.get());
  }
  // The end of a submission in the same scope follows the caller's reads, and whoever takes the
  // memory next waits for it. Elsewhere, any stream may be reading.
  return {address, [this, buffer, scope](const void*) {
            unless_failed([&] {
              if (!is_in(Submission(context_.streams), scope)) context_.device.synchronize();
            });
          }};
}

}  // namespace topos::detail::gpu
