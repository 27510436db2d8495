#pragma once

// GPUs, real and emulated, as the rest of the library sees them. Everything here throws
// `DeviceError` on failure and may be used from any thread; one `Stream`, `Graph` or product serves
// one thread at a time.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <vector>

#include "backends/gpu/driver/abi.h"
#include "topos/error.hpp"

namespace topos::detail::gpu {

using abi::DenseOperands;
using abi::DenseShape;
using abi::Dim3;
using abi::KeySort;
using abi::Launch;
using abi::Limits;
using abi::Order;
using abi::Output;
using abi::Scalar;
using abi::SpmmOperands;
using abi::SpmmShape;

/// A failed allocation. The device is unharmed, so a pool may give memory back and try again.
class OutOfMemory : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// The vendor has no routine for a product, which the project's kernels can then run.
class Unsupported : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// The kernel cache lacks some code, and compiling is not allowed.
class NotCached : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

enum class DriverKind { cuda, hip, emulator };

std::string to_string(DriverKind kind);

struct CompileOptions {
  /// Fails if a kernel spills registers or uses local memory. The emulator has neither.
  bool strict = false;
  Output output = Output::code;
  /// Replaces the compiler options that keep arithmetic exact.
  std::optional<std::vector<std::string>> arithmetic;
};

struct Compiled {
  std::shared_ptr<const std::string> code;
  /// False if the code came from the cache in memory or on disk.
  bool ran_compiler = false;
  /// Why the cache's folder does not have the code, if it does not.
  std::error_code not_on_disk;
};

/// A loaded plug-in. It stays loaded until the process ends.
class Driver {
 public:
  /// Loads the plug-in if need be, with or without a card. Throws the reason if it cannot.
  static const Driver& load(DriverKind kind);

  DriverKind kind() const { return kind_; }
  const abi::Table& table() const { return *table_; }

  /// Such as "NVRTC 13.0". Loads the compiler.
  std::string compiler_version() const;

  /// Compiles `source`, which may include any file under "kernels/", for an architecture such as
  /// "sm_90", "gfx90a" or "emu32". Needs no card. Goes through the kernel cache, and throws
  /// `NotCached` if that allows no compiling.
  Compiled compile(const std::string& source, const std::string& architecture,
                   const CompileOptions& options = {}) const;

  /// Why `compile` gives nothing that a card of this architecture runs, if so. Loads the compiler.
  std::optional<std::string> why_no_code_for(const std::string& architecture) const;

  /// Why `Spmm` cannot be used, if it cannot. Loads the vendor's sparse library.
  std::optional<std::string> why_no_spmm() const;

  /// Throws the plug-in's message after `subject`, unless `status` is `ok`.
  void check(abi::Status status, std::string_view subject) const;

 private:
  Driver(DriverKind kind, const abi::Table* table) : kind_(kind), table_(table) {}

  DriverKind kind_;
  const abi::Table* table_;
};

/// One card. `find_devices` makes them, and they last until the process ends.
struct Device {
  const Driver* driver;
  int index;
  /// "cuda:0", "hip:1", "emu32" (the emulator's index 0) or "emu64" (its index 1).
  std::string id;
  std::string name;
  std::string architecture;
  std::string driver_version;
  std::string runtime_version;
  Limits limits;
  /// Whether `Stream::capture` works. It does not under HIP 5.
  bool captures_graphs;
  /// How many calls of `fork` led to the process that found it.
  std::uint32_t fork_depth;

  /// True in a child of that process. The vendor's threads and the card's memory do not cross
  /// `fork`, so there every call throws, and handles are dropped without being destroyed.
  bool is_inherited() const;
  /// Throws if it is inherited. Call it before taking a lock that a parent's thread may have held.
  void refuse_if_inherited() const;

  /// Waits for every stream. Call it outside any capture.
  void synchronize() const;

  /// The scratch memory that `Stream::sort_by_key` needs.
  std::size_t sort_scratch_bytes(std::int64_t count, std::int32_t key_count) const;

  void check(abi::Status status) const { driver->check(status, id); }
};

struct DeviceList {
  std::vector<Device> devices;
  /// Why `devices` is empty, if it is.
  std::string absence;
  /// Whether the machine has a card of this kind, even one that its driver cannot reach.
  bool has_card = false;
};

/// The devices of one kind, looked for once. Where the system has no device file of that vendor,
/// this loads nothing and takes microseconds.
const DeviceList& find_devices(DriverKind kind);

/// Owns a handle of a plug-in.
template <class Handle>
class Owned {
 public:
  using Destroy = void (*)(int, Handle*);

  Owned() = default;
  Owned(const Device& device, Handle* handle, Destroy destroy)
      : handle_(handle, Deleter{&device, destroy}) {}

  const Device& device() const { return *handle_.get_deleter().device; }
  Handle* handle() const { return handle_.get(); }

 private:
  struct Deleter {
    const Device* device;
    Destroy destroy;
    void operator()(Handle* handle) const {
      if (!device->is_inherited()) destroy(device->index, handle);
    }
  };
  std::unique_ptr<Handle, Deleter> handle_;
};

/// Device memory, aligned to 256 bytes, with undefined contents. Both making and destroying one are
/// slow, and the latter waits for the device: keep them in a pool.
class Allocation : Owned<void> {
 public:
  Allocation() = default;
  /// Throws `OutOfMemory` if there is no room. Zero bytes give a null address.
  Allocation(const Device& device, std::size_t bytes);

  template <class T = void>
  T* data() const {
    return static_cast<T*>(handle());
  }
  std::size_t size() const { return handle() != nullptr ? bytes_ : 0; }

 private:
  std::size_t bytes_ = 0;
};

/// Host memory that the device copies without making the host wait. It is as slow to make and
/// destroy as an `Allocation`.
class PinnedMemory : public Owned<void> {
 public:
  /// Throws `OutOfMemory` if the system will pin no more.
  PinnedMemory(const Device& device, std::size_t bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(handle());
  }
};

/// A kernel of a `Module`, valid while that lives.
struct Kernel {
  abi::Kernel* handle = nullptr;
};

/// Compiled code on a device. Destroying it waits for the device.
class Module {
 public:
  Module(const Device& device, const Compiled& compiled);

  /// The kernel that `TOPOS_KERNEL` declared as `name`, ready for launches with up to
  /// `shared_bytes` of dynamic shared memory. Call it outside any capture.
  Kernel kernel(const std::string& name, std::size_t shared_bytes = 0) const;

 private:
  /// CUDA may read it as late as a kernel's first launch.
  const std::shared_ptr<const std::string> code_;
  Owned<abi::Module> loaded_;
};

/// A point in a stream. One that was never recorded counts as done. Once that stream is destroyed,
/// the event may only be recorded anew.
class Event : public Owned<abi::Event> {
 public:
  enum class Timing { off, on };

  explicit Event(const Device& device, Timing timing = Timing::off);

  /// Never blocks. The emulator's answer is false the first time that work is pending.
  bool done() const;
  void wait() const;
  /// Both events are timed and done.
  double seconds_since(const Event& start) const;
};

/// Captured work. Arguments and addresses are frozen; the memory behind them is read at each
/// replay. Replays of one graph never overlap. Its modules and products must outlive it.
/// Destroying it waits for the device.
using Graph = Owned<abi::Graph>;

class Stream;

/// The vendor's sparse times dense product, prepared for one pattern. Its order of summation is the
/// vendor's own. It owns a workspace, so two runs of one `Spmm` must not overlap.
class Spmm : public Owned<abi::Spmm> {
 public:
  /// Allocates and waits for `stream`, so call it outside any capture, once the pattern's upload is
  /// in the stream. May overwrite `operands.result`.
  Spmm(Stream& stream, const SpmmShape& shape, const SpmmOperands& operands);
};

/// The vendor's dense product or convolution, prepared for one shape.
class Dense : public Owned<abi::Dense> {
 public:
  /// Throws `Unsupported`, with the reason, if the vendor has none. Call it outside any capture.
  Dense(const Device& device, const DenseShape& shape);

  std::size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  std::size_t workspace_bytes_ = 0;
};

/// A queue of work that runs in order, some time before a wait for it returns. Host memory given to
/// a copy must stay valid, and a source unchanged, until then. Unless that memory is pinned, the
/// copy may wait for all the work before it.
class Stream : public Owned<abi::Stream> {
 public:
  explicit Stream(const Device& device);
  /// One that the caller made, and destroys. Null is the vendor's default stream.
  Stream(const Device& device, abi::Stream* borrowed);

  void upload(void* to, const void* from, std::size_t bytes);
  void download(void* to, const void* from, std::size_t bytes);
  /// Between two ranges of device memory that do not overlap.
  void copy(void* to, const void* from, std::size_t bytes);
  void fill(void* to, std::uint8_t value, std::size_t bytes);

  /// Copies the kernel's one parameter, of at most 4 KiB, before it returns. No extent is zero.
  void launch(Kernel kernel, const Launch& launch, const void* arguments, std::size_t bytes);

  template <class Arguments>
    requires std::is_class_v<Arguments> && std::is_trivially_copyable_v<Arguments>
  void launch(Kernel kernel, const Launch& shape, const Arguments& arguments) {
    launch(kernel, shape, &arguments, sizeof(Arguments));
  }

  void spmm(const Spmm& spmm, const SpmmOperands& operands);
  /// Its first run loads kernels, and so must be outside any capture.
  void dense(const Dense& dense, const DenseOperands& operands);

  /// `scratch` is device memory, aligned to 256 bytes, of `Device::sort_scratch_bytes`.
  void sort_by_key(const KeySort& sort, void* scratch, std::size_t scratch_bytes);

  void record(Event& event);
  /// Later work in this stream waits for `event` as it was last recorded. The host does not wait.
  void order_after(const Event& event);
  /// Waits for all work so far, and throws if any of it faulted.
  void wait();
  /// Waits while another error is on its way. A device that has failed for good says why at its
  /// next wait.
  void drain() const noexcept;

  /// Records what `enqueue` puts in this stream, without running it: launches, fills, products, and
  /// copies within the device. `enqueue` may not allocate, wait or use events. Another thread that
  /// waits for the device makes it throw, after which the stream may be of no further use.
  Graph capture(const std::function<void()>& enqueue);
  void replay(const Graph& graph);

  /// The bytes of all its uploads and downloads so far.
  std::size_t crossed_bytes() const { return crossed_bytes_; }

 private:
  template <class Function, class... Args>
  void submit(Function abi::Table::* function, Args... args);
  void transfer(abi::Direction direction, void* to, const void* from, std::size_t bytes);

  /// Counts operations, to see that a capture missed none.
  std::size_t enqueued_ = 0;
  std::size_t crossed_bytes_ = 0;
};

}  // namespace topos::detail::gpu
