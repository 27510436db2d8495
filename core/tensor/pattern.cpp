#include "core/tensor/pattern.hpp"

#include <algorithm>
#include <numeric>

#include "core/tensor/dispatch.hpp"

namespace topos::detail {

Pattern::Pattern(std::int32_t width, std::vector<std::int64_t> offsets,
                 std::vector<std::int32_t> columns)
    : width_(width), offsets_(std::move(offsets)), columns_(std::move(columns)) {
  for (std::int32_t row = 0; row < height(); ++row) {
    longest_row_ = std::max(longest_row_, offsets_[row + 1] - offsets_[row]);
  }
}

const void* Pattern::find_or_make(std::type_index type, DeviceId device,
                                  const std::function<std::shared_ptr<const void>()>& make) const {
  const std::lock_guard lock(mutex_);
  for (const Derived& known : derived_) {
    if (known.type == type && known.device == device) return known.value.get();
  }
  derived_.push_back({type, device, make()});
  return derived_.back().value.get();
}

Transposed transposed(const Pattern& pattern) {
  std::vector<std::int64_t> offsets(static_cast<std::size_t>(pattern.width()) + 1);
  for (const std::int32_t column : pattern.columns()) ++offsets[column + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  std::vector<std::int64_t> next = offsets;
  std::vector<std::int32_t> rows(pattern.entries());
  std::vector<std::int64_t> order(pattern.entries());
  for (std::int32_t row = 0; row < pattern.height(); ++row) {
    for (auto entry = pattern.offsets()[row]; entry < pattern.offsets()[row + 1]; ++entry) {
      const std::int64_t place = next[pattern.columns()[entry]]++;
      rows[place] = row;
      order[place] = entry;
    }
  }
  return {std::make_shared<const Pattern>(pattern.height(), std::move(offsets), std::move(rows)),
          std::move(order)};
}

std::shared_ptr<HostBuffer> Transposed::reorder(const void* values, DType dtype) const {
  auto reordered = std::make_shared<HostBuffer>(order.size() * size_of(dtype));
  dispatch_width(size_of(dtype), [&]<class Word>(Word) {
    std::transform(order.begin(), order.end(), reordered->data<Word>(),
                   [&](std::int64_t entry) { return static_cast<const Word*>(values)[entry]; });
  });
  return reordered;
}

}  // namespace topos::detail
