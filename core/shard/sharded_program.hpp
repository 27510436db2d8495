#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/program/program.hpp"
#include "topos/inspect.hpp"
#include "topos/numerics.hpp"

namespace topos::detail {

/// A program whose values lie on several devices, or in another process, ready to run.
class ShardedProgram {
 public:
  /// See `Prepared`.
  static std::unique_ptr<const ShardedProgram> prepare(const ClosedProgram& closed,
                                                       Numerics numerics,
                                                       std::optional<DeviceId> substitute);
  virtual ~ShardedProgram() = default;

  virtual std::vector<Tensor> run(std::vector<Tensor> arguments) const = 0;
  virtual PlanSummary summary() const = 0;
};

}  // namespace topos::detail
