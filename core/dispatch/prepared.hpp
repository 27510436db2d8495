#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/runtime/compiled.hpp"
#include "core/shard/sharded_program.hpp"

namespace topos::detail {

/// Any program, ready to run where its values lie: on one device or on several.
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
                   : on_several_->run(std::move(arguments));
  }

  PlanSummary summary() const { return on_one_ ? on_one_->summary() : on_several_->summary(); }

 private:
  std::optional<Compiled> on_one_;
  std::shared_ptr<const ShardedProgram> on_several_;
};

}  // namespace topos::detail
