#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/runtime/compiled.hpp"

namespace topos::detail {

class Partitioned;

/// Any program, ready to run where its values lie: on one device or on several. It is defined in
/// shard/.
class Prepared {
 public:
  /// The constants must be data. If `substitute` is given, it does the work of every device, in the
  /// order that those would.
  Prepared(const ClosedProgram& closed, Numerics numerics,
           std::optional<DeviceId> substitute = std::nullopt);

  /// See `Compiled::run`. Several devices take nothing from a donation: one of them may fail after
  /// another has finished.
  std::vector<Tensor> run(std::vector<Tensor> arguments, Donation* donation = nullptr) const {
    return on_one_ ? on_one_->run(std::move(arguments), donation)
                   : run_on_several(std::move(arguments));
  }

  PlanSummary summary() const;

 private:
  std::vector<Tensor> run_on_several(std::vector<Tensor> arguments) const;

  std::optional<Compiled> on_one_;
  std::shared_ptr<const Partitioned> on_several_;
};

}  // namespace topos::detail
