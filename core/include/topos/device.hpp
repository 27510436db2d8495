#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "topos/api.hpp"

namespace topos {

enum class DeviceKind : std::uint8_t { reference, cpu, cuda, hip, emu32, emu64, offline };

/// Names one device. Naming it does not need it to be present.
class TOPOS_API DeviceId {
 public:
  constexpr explicit DeviceId(DeviceKind kind, int index = 0) : kind_(kind), index_(index) {}

  /// Reads "reference", "cpu", "cuda", "hip", "emu32" or "emu64", each with an optional ":N" and
  /// then an optional "@RANK"; or "offline:ARCHITECTURE", such as "offline:sm_90". "auto" is the
  /// first GPU (under `mpirun`, the rank's own), or "cpu" where there is none. Throws InputError
  /// for other text.
  template <std::convertible_to<std::string_view> Text>
  DeviceId(const Text& text) : DeviceId(parse(text)) {}

  constexpr DeviceKind kind() const { return kind_; }
  constexpr int index() const { return index_; }
  /// True for real cards only, not for the emulators.
  constexpr bool is_gpu() const { return kind_ == DeviceKind::cuda || kind_ == DeviceKind::hip; }

  /// The MPI process that has the device. One without a rank is each process's own.
  constexpr std::optional<int> rank() const {
    return rank_ < 0 ? std::nullopt : std::optional(rank_);
  }
  /// Throws InputError for a negative rank.
  DeviceId on_rank(int rank) const;
  /// The device as its own process names it.
  constexpr DeviceId local() const { return DeviceId(kind_, index_); }

  bool operator==(const DeviceId&) const = default;

 private:
  static DeviceId parse(std::string_view text);

  DeviceKind kind_;
  int index_;
  int rank_ = -1;
};

/// For example "cuda:0", "cpu" or "cpu@3".
TOPOS_API std::string to_string(DeviceId device);

/// A device that is present, or a kind of device that is not.
struct DeviceInfo {
  DeviceId id;
  bool present = false;
  /// The processor or card; for an absent device, why it is absent.
  std::string description;
  /// The instruction set in use, and the versions of the driver, runtime and compiler.
  std::string software;
};

/// Every device that is present, each card that cannot be used, and one entry for each kind that
/// has none. Offline devices, and host devices after the first of their kind, are not listed.
TOPOS_API std::vector<DeviceInfo> devices();

/// One device, without looking for those of other kinds. Throws DeviceError if it is absent.
TOPOS_API DeviceInfo device_info(DeviceId device);

/// Where new tensors land: `TOPOS_DEVICE` if it is set, else "auto". Read once.
TOPOS_API DeviceId default_device();

/// Waits for all work that has been started on `device`. Throws the RequireError of a failed check
/// that no call and no read has thrown yet.
TOPOS_API void synchronize(DeviceId device);

/// What a device has done since the process started. Subtract two readings to measure a call.
struct DeviceCounters {
  /// Kernels and vendor routines run, those inside replayed graphs included.
  std::int64_t launches = 0;
  /// Runs of a device compiler. Code found in the kernel cache does not count.
  std::int64_t compilations = 0;
  /// Requests for memory that no pool could serve.
  std::int64_t allocations = 0;
  /// Multiply-adds done by sparse products. Dropped records do not count.
  std::int64_t executed_edges = 0;
  /// Bytes now held by tensors and workspaces, and on a GPU by patterns and packed weights too.
  /// Host devices share one count.
  std::int64_t live_bytes = 0;
  /// The most that `live_bytes` has been since the previous reading.
  std::int64_t peak_bytes = 0;
};

/// Waits for `device`, then reads its counters.
TOPOS_API DeviceCounters counters(DeviceId device);

}  // namespace topos
