#include "backends/gpu/runtime/faults.hpp"

#include "core/ops/primitives.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail::gpu {

std::uint64_t Conditions::enrol(std::span<const Condition> conditions) {
  Key key;
  for (const Condition& condition : conditions) {
    key.emplace_back(condition.message, condition.shape.lengths());
  }
  const std::lock_guard lock(mutex_);
  if (const auto known = first_positions_.find(key); known != first_positions_.end()) {
    return known->second;
  }
  const std::uint64_t first = end_;
  for (const Condition& condition : conditions) {
    if (end_ + condition.shape.elements() >= kernels::kOwnFault) {
      fail<DeviceError>("require: a condition of shape {} takes a GPU past 2^63 checked elements",
                        condition.shape);
    }
    by_position_[end_] = condition;
    end_ += condition.shape.elements();
  }
  return first_positions_[std::move(key)] = first;
}

void Conditions::raise(kernels::Fault fault) {
  const std::uint64_t position = fault.word & ~kernels::kOwnFault;
  const std::lock_guard lock(mutex_);
  const auto& [first, condition] = *std::prev(by_position_.upper_bound(position));
  fail_require(condition.message, condition.shape, static_cast<std::int64_t>(position - first),
               fault.index);
}

}  // namespace topos::detail::gpu
