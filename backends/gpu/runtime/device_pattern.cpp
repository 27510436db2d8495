#include "backends/gpu/runtime/device_pattern.hpp"

#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

// A pattern keeps one derived value of each type.
struct ByRows : DevicePattern {};
struct ByColumns : DevicePattern {};

/// Puts the work that prepares one pattern in the thread's stream.
class Preparation {
 public:
  Preparation(Context& context, const PatternRef& pattern, Kernel search_lines)
      : context_(context),
        pattern_(pattern),
        search_lines_(search_lines),
        submission_(context.streams) {}

  DevicePattern by_rows() {
    DevicePattern rows = stored_arrays(context_, submission_, pattern_);
    rows[kOwners] = find_owners(*rows[kOffsets]);
    return rows;
  }

  /// Sorting the entries by column, stably, leaves each column's in stored order.
  DevicePattern transpose(const DevicePattern& rows) {
    const std::int64_t entries = pattern_->entries();
    const auto [order, offsets] =
        order_by_key(context_, submission_, *rows[kInputs], pattern_->width());
    DevicePattern columns;
    columns[kOffsets] = offsets;
    columns[kOrder] = order;
    columns[kInputs] =
        find_lines(*rows[kOffsets], {.entries = order->data<std::int64_t>(), .count = entries});
    columns[kOwners] = find_owners(*offsets);
    return columns;
  }

 private:
  DeviceBufferRef find_owners(const DeviceBuffer& offsets) {
    const std::int64_t spans = (pattern_->entries() + kDotChunk - 1) / kDotChunk;
    return find_lines(offsets, {.spacing = kDotChunk, .count = spans});
  }

  /// `search` says which entries to look for.
  DeviceBufferRef find_lines(const DeviceBuffer& offsets, kernels::LineSearch search) {
    auto found = submission_.allocate(search.count * sizeof(std::int32_t));
    if (search.count == 0) return found;
    search.offsets = submission_.use<std::int64_t>(offsets);
    search.lines = static_cast<std::int64_t>(offsets.bytes() / sizeof(std::int64_t)) - 1;
    search.found = found->data<std::int32_t>();
    submission_.stream().launch(search_lines_, launch_over(context_.device.limits, search.count),
                                search);
    ++context_.launches;
    return found;
  }

  Context& context_;
  const PatternRef& pattern_;
  Kernel search_lines_;
  Submission submission_;
};

bool lies_on(const Context& context, const Pattern& pattern) {
  return pattern.resident() && pattern.resident()->device == context.id;
}

}  // namespace

KeyOrder order_by_key(Context& context, Submission& submission, const DeviceBuffer& keys,
                      std::int32_t key_count) {
  const auto count = static_cast<std::int64_t>(keys.bytes() / sizeof(std::int32_t));
  KeyOrder sorted{submission.allocate(count * sizeof(std::int64_t)),
                  submission.allocate((key_count + std::size_t{1}) * sizeof(std::int64_t))};
  if (count == 0) {
    submission.stream().fill(sorted.offsets->data(), 0, sorted.offsets->bytes());
    return sorted;
  }
  const auto scratch = submission.allocate(context.device.sort_scratch_bytes(count, key_count));
  submission.stream().sort_by_key({.keys = submission.use<std::int32_t>(keys),
                                   .count = count,
                                   .key_count = key_count,
                                   .permutation = sorted.order->data<std::int64_t>(),
                                   .offsets = sorted.offsets->data<std::int64_t>()},
                                  scratch->data(), scratch->bytes());
  ++context.launches;
  return sorted;
}

void bring_within_reach(const Context& context, const Pattern& pattern) {
  if (!lies_on(context, pattern)) pattern.offsets();
}

DevicePattern stored_arrays(const Context& context, Submission& submission,
                            const PatternRef& pattern) {
  DevicePattern arrays;
  if (lies_on(context, *pattern)) {
    arrays[kOffsets] = std::static_pointer_cast<const DeviceBuffer>(pattern->resident()->offsets);
    arrays[kInputs] = std::static_pointer_cast<const DeviceBuffer>(pattern->resident()->columns);
  } else {
    arrays[kOffsets] = submission.upload(std::as_bytes(std::span(pattern->offsets())));
    arrays[kInputs] = submission.upload(std::as_bytes(std::span(pattern->columns())));
  }
  return arrays;
}

const DevicePattern& device_pattern(Context& context, const PatternRef& pattern, SparseSide side,
                                    Kernel search_lines) {
  if (pattern->blocks()) return device_pattern(context, pattern->blocks(), side, search_lines);
  const DevicePattern& rows = pattern->derived<ByRows>(context.id, [&] {
    bring_within_reach(context, *pattern);
    return std::make_shared<ByRows>(Preparation(context, pattern, search_lines).by_rows());
  });
  if (side == SparseSide::left) return rows;
  return pattern->derived<ByColumns>(context.id, [&] {
    return std::make_shared<ByColumns>(Preparation(context, pattern, search_lines).transpose(rows));
  });
}

}  // namespace topos::detail::gpu
