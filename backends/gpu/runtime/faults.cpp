#include "backends/gpu/runtime/faults.hpp"

#include "core/ops/primitives.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/locks.hpp"

namespace topos::detail::gpu {

ErrorWord::ErrorWord(DeviceBufferRef buffer, UnreadWords& device_words)
    : word(std::move(buffer)), unread(device_words), number(device_words.next_number()) {}

ErrorWord::~ErrorWord() { unread.abandon(*this); }

void UnreadWords::add(const ErrorWord& error) {
  const Lock lock(mutex_);
  held_.emplace(error.number, error.word);
}

void UnreadWords::remove(const ErrorWord& error) {
  const Lock lock(mutex_);
  held_.erase(error.number);
}

void UnreadWords::abandon(const ErrorWord& error) {
  const Lock lock(mutex_);
  abandoned_.insert(held_.extract(error.number));
}

void UnreadWords::merge_abandoned(
    int stream, FunctionRef<void(const DeviceBuffer&, const DeviceBuffer&)> merge) {
  const Lock lock(mutex_);
  const DeviceBuffer* earliest = nullptr;
  for (auto each = abandoned_.begin(); each != abandoned_.end();) {
    const DeviceBuffer& word = *each->second;
    if (word.writer() == stream && earliest != nullptr) {
      merge(*earliest, word);
      each = abandoned_.erase(each);
      continue;
    }
    if (word.writer() == stream) earliest = &word;
    ++each;
  }
}

std::vector<DeviceBufferRef> UnreadWords::take() {
  const Lock lock(mutex_);
  held_.merge(abandoned_);
  std::vector<DeviceBufferRef> words;
  for (auto& [number, word] : std::exchange(held_, {})) words.push_back(std::move(word));
  return words;
}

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
