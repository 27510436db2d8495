#pragma once

// The devices that share one batch, in this process or on all the ranks.

#include <optional>
#include <string>

#include "cli/reports.hpp"
#include "topos/model.hpp"

namespace topos::cli {

/// All ranks make one together, and call `place`, `collect` and `wait` together.
class Job {
 public:
  /// Opens this rank's devices, so that an absent one is an error before any work. Without
  /// a list it takes the default device.
  explicit Job(const std::optional<std::string>& list = std::nullopt);

  const DeviceSet& devices() const { return devices_; }
  /// Those of this rank, as it names them.
  const std::vector<DeviceId>& own_devices() const { return local_; }
  Hardware hardware() const;

  /// The inputs on the devices. Several devices each get a shard of the batch.
  io::NamedTensors place(const io::Model& model, io::NamedTensors inputs) const;
  /// The whole results on rank 0, and nothing on the others.
  std::optional<io::NamedTensors> collect(io::NamedTensors results) const;

  /// Waits for all the devices, those of other ranks too.
  void wait() const;
  /// After a failure, so that no later job is blamed for what these devices have yet to report.
  void drop_faults() const;
  /// The launches and executed edges of this rank's devices so far.
  DeviceCounters own_work() const;

  bool operator==(const Job& other) const { return devices_ == other.devices_; }

 private:
  bool is_one_device() const { return devices_.size() == 1 && !devices_[0].rank(); }

  DeviceSet devices_;
  std::vector<DeviceId> local_;
};

/// Every rank calls it.
std::int64_t sum_over_ranks(std::int64_t own);

}  // namespace topos::cli
