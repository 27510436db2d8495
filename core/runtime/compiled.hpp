#pragma once

#include <memory>
#include <vector>

#include "core/runtime/backend.hpp"
#include "topos/api.hpp"

namespace topos::detail {

/// What becomes of work that a program says twice.
enum class CommonWork : std::uint8_t { repeated, merged };

/// Any program, ready to run on one device, wherever its forms say that its values lie.
class TOPOS_API Compiled {
 public:
  /// The constants must be data.
  Compiled(const ClosedProgram& closed, DeviceId device, Numerics numerics,
           CommonWork common = CommonWork::repeated);

  /// The values of a sparse argument may be shorter than their form. A view is copied first. If an
  /// argument is symbolic, nothing runs and the results are too.
  ///
  /// An argument may lend its buffer to a result if nothing else holds that, or nothing but the
  /// handles that `donation` lists. That list is replaced by the executable's.
  std::vector<Tensor> run(std::vector<Tensor> arguments, Donation* donation = nullptr) const;

  PlanSummary summary() const;

 private:
  /// A result is a constant, or shares the buffer of an argument or of the executable's output.
  struct Result {
    enum class Source : std::uint8_t { constant, argument, executable };
    Form form;
    Source source;
    std::size_t index;
  };

  DeviceId device_;
  Backend& backend_;
  std::vector<Tensor> constants_;
  /// For each argument, the bytes that the executable may read.
  std::vector<std::size_t> bytes_read_;
  /// For each argument, whether it is also a result.
  std::vector<bool> is_returned_;
  std::vector<std::size_t> replaceable_;
  std::vector<Result> results_;
  /// Whether memory may be asked for, and so refused, after the executable has run.
  bool allocates_afterwards_ = false;
  /// Null if there is nothing to compute.
  std::unique_ptr<Executable> executable_;
};

/// The same function, with the same bits, in which work that is written twice is done once.
/// `closed` has no calls. With `compares_constants`, scalars of equal bytes count as the
/// same.
ClosedProgram without_common_work(const ClosedProgram& closed, bool compares_constants = true);

/// Computes, now, what depends on constants alone, and makes constants of the results. `closed`
/// has no calls.
ClosedProgram fold_constants(const ClosedProgram& closed, DeviceId device, Numerics numerics);

}  // namespace topos::detail
