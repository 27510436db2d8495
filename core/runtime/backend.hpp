#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "core/program/program.hpp"
#include "topos/api.hpp"
#include "topos/inspect.hpp"
#include "topos/numerics.hpp"

namespace topos::detail {

/// A dense argument on the backend's own device, or a sparse pattern.
using Argument = std::variant<BufferRef, PatternRef>;

class LinkMaker;

/// What a caller gives up in one call.
struct Donation {
  /// The arguments that nothing will read once the call has succeeded, in ascending order.
  std::vector<std::size_t> spare;
  /// Whether the caller may let go of its state when the call returns. A failed check, the call's
  /// own or that of the work that made an argument, must then be thrown by the call itself.
  bool is_final = false;
  /// The arguments that the caller may assign a result to. The call itself must throw a failed
  /// check that would spoil its results but has not spoilt one of these.
  std::span<const std::size_t> replaceable;
  /// The executable sets this before it first overwrites a spare argument. From then on, only a
  /// faulty device or a refusal by the operating system can make it throw.
  bool is_spent = false;
};

/// A program made ready for one device. Any number of threads may run it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Takes the parameters that are not constants, and gives a new buffer for each output. It
  /// may return before the work is done. A fault is thrown from here if there are no
  /// outputs; else no later than the download of an output, or of anything computed from one.
  virtual std::vector<BufferRef> run(std::span<const Argument> arguments) = 0;
  /// The same, but an output may be a spare argument's buffer.
  virtual std::vector<BufferRef> run_donating(std::span<const Argument> arguments,
                                              Donation& /*donation*/) {
    return run(arguments);
  }

  virtual PlanSummary summary() const = 0;
};

/// One device. It is safe across threads, and lives until the process ends.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual BufferRef upload(const HostBufferRef& buffer) = 0;
  /// Waits for the work that writes `buffer`, and throws its faults.
  virtual HostBufferRef download(const BufferRef& buffer) = 0;
  /// A copy truncated to `bytes`, or extended to them with zeros. It compiles nothing.
  virtual BufferRef resized(const BufferRef& buffer, std::size_t bytes) = 0;

  /// Every buffer starts at a multiple of this many bytes, and of its elements' size.
  virtual std::size_t alignment() const { return 1; }
  /// A part of `buffer`, with no copy. Unless it starts at a multiple of `alignment`, only
  /// `resized` takes it. Null if the device has none.
  virtual BufferRef window(const BufferRef& /*buffer*/, std::size_t /*offset*/,
                           std::size_t /*bytes*/) {
    return nullptr;
  }
  /// The caller's memory on this device, from a multiple of `alignment`. The buffer lets go of
  /// `memory` once no work will read it. Null if the device can take none.
  virtual BufferRef borrow(const std::shared_ptr<const void>& /*memory*/, std::size_t /*bytes*/) {
    return nullptr;
  }
  /// The buffer's address, for the caller to read while it holds the pointer. Throws the faults of
  /// the work that writes it. It holds nothing if the device has no address to give.
  virtual std::shared_ptr<const void> lend(const BufferRef& /*buffer*/) { return nullptr; }

  /// The program is pruned and has no calls, and its outputs are distinct results of equations.
  /// Its constants are data, on any device: read them with `host_buffer`, `buffer_on` and
  /// `pattern_of`.
  virtual std::unique_ptr<Executable> compile(const ClosedProgram& closed, Numerics numerics) = 0;

  /// Null for a device whose memory is the host's.
  virtual PatternBuilder* pattern_builder() { return nullptr; }

  virtual void synchronize() = 0;
  /// Throws the first failed check that nothing has thrown yet, and forgets the others.
  virtual void throw_unread_fault() {}
  virtual DeviceCounters counters() = 0;
};

/// How to reach the devices of one kind.
struct BackendFamily {
  DeviceKind kind;
  /// Those that are present, or one absent entry that says why there is none. It is called at
  /// most once, and must be cheap on a machine that has no such device.
  std::vector<DeviceInfo> (*list)(DeviceKind kind);
  /// Called at most once for each device. Throws DeviceError if the device is absent.
  std::unique_ptr<Backend> (*open)(DeviceId device);
  /// For a GPU: whether the machine has such a card, usable or not.
  bool (*has_card)(DeviceKind kind) = nullptr;
  /// For a GPU: how to link its cards. It is the same for kinds that share a driver.
  const LinkMaker* (*link_maker)(DeviceKind kind) = nullptr;
};

const BackendFamily& family_of(DeviceKind kind);

/// Opens the device on first use. Throws DeviceError, saying why, if it is absent.
TOPOS_API Backend& backend_of(DeviceId device);

}  // namespace topos::detail
