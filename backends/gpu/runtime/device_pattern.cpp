#include "backends/gpu/runtime/device_pattern.hpp"

#include "core/tensor/order.hpp"

namespace topos::detail::gpu {
namespace {

// A pattern keeps one derived value of each type.
struct ByRows : DevicePattern {};
struct ByColumns : DevicePattern {};

/// `search` says which entries to look for.
DeviceBufferRef find_lines(Context& context, Submission& submission, Kernel search_lines,
                           const DeviceBuffer& offsets, kernels::LineSearch search) {
  auto found = submission.allocate(search.count * sizeof(std::int32_t));
  if (search.count == 0) return found;
  search.offsets = submission.use<std::int64_t>(offsets);
  search.lines = static_cast<std::int64_t>(offsets.bytes() / sizeof(std::int64_t)) - 1;
  search.found = found->data<std::int32_t>();
  submission.stream().launch(search_lines, launch_over(context.device.limits, search.count),
                             search);
  ++context.launches;
  return found;
}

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
  const std::int64_t entries = pattern->entries();
  const kernels::LineSearch owners{.spacing = kDotChunk,
                                   .count = (entries + kDotChunk - 1) / kDotChunk};
  const DevicePattern& rows = pattern->derived<ByRows>(context.id, [&] {
    bring_within_reach(context, *pattern);
    Submission submission(context.streams);
    DevicePattern arrays = stored_arrays(context, submission, pattern);
    arrays[kOwners] = find_lines(context, submission, search_lines, *arrays[kOffsets], owners);
    return std::make_shared<ByRows>(std::move(arrays));
  });
  if (side == SparseSide::left) return rows;
  return pattern->derived<ByColumns>(context.id, [&] {
    // Sorting the entries by column, stably, leaves each column's in stored order.
    Submission submission(context.streams);
    const auto [order, offsets] =
        order_by_key(context, submission, *rows[kInputs], pattern->width());
    DevicePattern arrays;
    arrays[kOffsets] = offsets;
    arrays[kOrder] = order;
    arrays[kInputs] = find_lines(context, submission, search_lines, *rows[kOffsets],
                                 {.entries = order->data<std::int64_t>(), .count = entries});
    arrays[kOwners] = find_lines(context, submission, search_lines, *offsets, owners);
    return std::make_shared<ByColumns>(std::move(arrays));
  });
}

}  // namespace topos::detail::gpu
