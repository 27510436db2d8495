#pragma once

// What `run --check` and `check` hold a device to: the reference, or saved results.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/job.hpp"
#include "cli/workload.hpp"

namespace topos::cli {

/// All ranks make one together, and call `verdict` together.
class Judge {
 public:
  /// Without a file of saved results it expects the reference's, which are exact whatever mode is
  /// being checked. `jobs` are all that it will judge.
  Judge(const Workload& workload, std::span<const Job> jobs,
        const std::optional<io::Source>& saved = std::nullopt);

  /// On rank 0.
  std::string expected_digest() const { return digest(expected_); }
  /// On rank 0: whether the model is known to pass its `require`s on these inputs.
  bool is_known_to_run() const { return is_known_to_run_; }

  /// Only rank 0 has `results`, and gets a verdict. If they say nothing, the job also computes
  /// their witnesses. If there is a difference and the job is one device, it looks for where that
  /// first parts from the reference.
  std::optional<Verdict> verdict(const Job& job,
                                 const std::optional<io::NamedTensors>& results) const;

 private:
  Verdict compared(const Job& job, const io::Model& model, const io::NamedTensors& found,
                   const std::vector<Tensor>& expected) const;

  const Workload& workload_;
  std::optional<io::Model> witnesses_;
  /// Only rank 0 has these.
  bool is_known_to_run_ = false;
  std::vector<Tensor> expected_, expected_witnesses_;
  std::optional<std::string> inconclusive_;
};

/// Whether no other device has a part in any of the jobs.
bool has_only_the_reference(std::span<const Job> jobs);

}  // namespace topos::cli
