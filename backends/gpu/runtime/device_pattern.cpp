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

  DevicePattern upload() {
    DevicePattern rows;
    rows[kOffsets] = submission_.upload(std::as_bytes(std::span(pattern_->offsets())), pattern_);
    rows[kInputs] = submission_.upload(std::as_bytes(std::span(pattern_->columns())), pattern_);
    rows[kOwners] = find_owners(*rows[kOffsets]);
    return rows;
  }

  /// Sorting the entries by column, stably, leaves each column's in stored order.
  DevicePattern transpose(const DevicePattern& rows) {
    const std::int64_t entries = pattern_->entries();
    const auto offsets =
        submission_.allocate((pattern_->width() + std::size_t{1}) * sizeof(std::int64_t));
    const auto order = submission_.allocate(entries * sizeof(std::int64_t));
    if (entries == 0) {
      submission_.stream().fill(offsets->data(), 0, offsets->bytes());
    } else {
      const auto scratch =
          submission_.allocate(context_.device.sort_scratch_bytes(entries, pattern_->width()));
      submission_.stream().sort_by_key({.keys = submission_.use<std::int32_t>(*rows[kInputs]),
                                        .count = entries,
                                        .key_count = pattern_->width(),
                                        .permutation = order->data<std::int64_t>(),
                                        .offsets = offsets->data<std::int64_t>()},
                                       scratch->data(), scratch->bytes());
      ++context_.launches;
    }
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

}  // namespace

const DevicePattern& device_pattern(Context& context, const PatternRef& pattern, SparseSide side,
                                    Kernel search_lines) {
  const DevicePattern& rows = pattern->derived<ByRows>(context.id, [&] {
    return std::make_shared<ByRows>(Preparation(context, pattern, search_lines).upload());
  });
  if (side == SparseSide::left) return rows;
  return pattern->derived<ByColumns>(context.id, [&] {
    return std::make_shared<ByColumns>(Preparation(context, pattern, search_lines).transpose(rows));
  });
}

}  // namespace topos::detail::gpu
