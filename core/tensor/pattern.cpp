#include "core/tensor/pattern.hpp"

#include <algorithm>
#include <numeric>

#include "core/tensor/dispatch.hpp"
#include "core/tensor/locks.hpp"
#include "core/tensor/state.hpp"

namespace topos::detail {

Pattern::Pattern(std::int32_t width, std::vector<std::int64_t> offsets,
                 std::vector<std::int32_t> columns)
    : height_(static_cast<std::int32_t>(offsets.size() - 1)),
      width_(width),
      entries_(offsets.back()),
      host_{std::move(offsets), std::move(columns)},
      is_on_host_(true) {}

Pattern::Pattern(std::int32_t width, Resident arrays)
    : height_(static_cast<std::int32_t>(arrays.offsets->bytes() / sizeof(std::int64_t) - 1)),
      width_(width),
      entries_(static_cast<std::int64_t>(arrays.columns->bytes() / sizeof(std::int32_t))),
      resident_(std::move(arrays)) {}

Pattern::Pattern(PatternRef blocks, BlockSides sides)
    : height_(blocks->height() * sides.rows),
      width_(blocks->width() * sides.columns),
      entries_(blocks->entries() * sides.entries()),
      blocks_(std::move(blocks)),
      block_(sides) {}

bool Pattern::operator==(const Pattern& other) const {
  if (this == &other) return true;
  if (width_ != other.width_ || entries_ != other.entries_ || block_ != other.block_) return false;
  if (blocks_) return *blocks_ == *other.blocks_;
  return offsets() == other.offsets() && columns() == other.columns();
}

void Pattern::bring_to_host() const {
  const Lock lock(mutex_);
  if (is_on_host_) return;
  host_ = resident_ ? fetched() : expanded();
  is_on_host_ = true;
}

Pattern::HostArrays Pattern::fetched() const {
  const auto fetch = [&]<class Index>(const BufferRef& buffer, std::int64_t count, Index) {
    return Handles::make({kDTypeOf<Index>, {count}}, Data{resident_->device, buffer})
        .template to_vector<Index>();
  };
  return {fetch(resident_->offsets, height_ + std::int64_t{1}, std::int64_t{}),
          fetch(resident_->columns, entries_, std::int32_t{})};
}

Pattern::HostArrays Pattern::expanded() const {
  HostArrays arrays{{0}, std::vector<std::int32_t>(entries_)};
  arrays.offsets.reserve(height_ + std::size_t{1});
  auto next = arrays.columns.begin();
  for (std::int32_t row = 0; row < height_; ++row) {
    const std::int64_t* bounds = &blocks_->offsets()[row / block_->rows];
    for (std::int64_t block = bounds[0]; block < bounds[1]; ++block, next += block_->columns)
      std::iota(next, next + block_->columns, blocks_->columns()[block] * block_->columns);
    arrays.offsets.push_back(next - arrays.columns.begin());
  }
  return arrays;
}

const void* Pattern::find_or_make(std::type_index type, DeviceId device,
                                  const std::function<std::shared_ptr<const void>()>& make) const {
  const Lock lock(mutex_);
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
