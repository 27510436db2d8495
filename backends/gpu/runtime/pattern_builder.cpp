// Coordinates are sorted by their columns and then, stably, by their rows. One more sort, of a bit
// that marks repeats, moves the first of each run of equal coordinates to the front and counts
// them.

#include "backends/gpu/runtime/pattern_builder.hpp"

#include <fmt/format.h>

#include "backends/gpu/lower/config.hpp"
#include "backends/gpu/runtime/device_pattern.hpp"
#include "kernels/pattern_operands.hpp"

namespace topos::detail::gpu {

std::string pattern_source() {
  std::string source = "#include \"kernels/pattern.hpp\"\n";
  const auto add = [&](std::string_view name, std::string_view call, std::string_view parameter) {
    source += fmt::format(
        "TOPOS_KERNEL({}, {}, 1, topos::kernels::{}) {{\n"
        "  using namespace topos::kernels;\n  topos::kernels::{}(arguments);\n}}\n",
        name, kBlockThreads, parameter, call);
  };
  for (const auto& [name, parameter] : {std::pair{"check_offsets", "OffsetCheck"},
                                        {"take_digits", "DigitTaking"},
                                        {"compose_orders", "OrderComposition"},
                                        {"mark_repeats", "RepeatMarking"},
                                        {"compress_runs", "RunCompression"},
                                        {"number_runs", "RunValues"},
                                        {"place_pattern", "PatternPlacing"}}) {
    add(name, name, parameter);
  }
  for (const DTypeTraits& row : kDTypes) {
    const DType dtype = row.dtype;
    if (dtype == DType::boolean) continue;
    const std::string type = to_string(dtype);
    add(fmt::format("add_runs_{}", dtype),
        fmt::format("add_runs<{}, {}>", type, to_string(accumulator_dtype(dtype))), "RunValues");
    if (is_floating(dtype)) continue;
    add(fmt::format("check_indices_{}", dtype), fmt::format("check_indices<{}>", type),
        "IndexCheck");
  }
  return source;
}

/// The work for one pattern, in the thread's stream.
class GpuPatternBuilder::Job {
 public:
  explicit Job(GpuPatternBuilder& builder)
      : context_(builder.context_), module_(builder.module()), submission_(context_.streams) {}

  PatternRef compressed(const Vector& offsets, const Vector& columns, std::int32_t width) {
    const std::int64_t entries = columns.length();
    const auto starts = checked<std::int64_t>(offsets, entries + 1);
    const auto inputs = checked<std::int32_t>(columns, width);
    launch("check_offsets", offsets.length(),
           kernels::OffsetCheck{starts->data<std::int64_t>(), offsets.length() - 1, entries,
                                invalid_->data<kernels::u64>()});
    return is_valid(offsets, columns) ? pattern(width, starts, inputs) : nullptr;
  }

  std::optional<Merged> merged(const Vector& rows, const Vector& columns,
                               const std::optional<Vector>& values, const Shape& shape) {
    const std::int64_t count = rows.length();
    const auto height = static_cast<std::int32_t>(shape[0]);
    const auto row_of = checked<std::int32_t>(rows, height);
    const auto column_of = checked<std::int32_t>(columns, shape[1]);
    const KeyOrder by_row = sorted(*row_of, *column_of, shape);
    const kernels::SortedCoordinates coordinates{row_of->data<std::int32_t>(),
                                                 column_of->data<std::int32_t>(),
                                                 by_row.order->data<std::int64_t>(), count};
    const auto marks = array<std::int32_t>(count);
    launch("mark_repeats", count, kernels::RepeatMarking{coordinates, marks->data<std::int32_t>()});
    const KeyOrder by_mark = order_by_key(context_, submission_, *marks, 2);
    submission_.stream().download(&entries_, by_mark.offsets->data<std::int64_t>() + 1,
                                  sizeof(entries_));
    if (!is_valid(rows, columns)) return std::nullopt;

    const kernels::CoordinateRuns runs{coordinates, by_mark.order->data<std::int64_t>(), entries_};
    const auto offsets = array<std::int64_t>(shape[0] + 1);
    const auto inputs = array<std::int32_t>(entries_);
    launch("compress_runs", std::max(entries_, shape[0] + 1),
           kernels::RunCompression{runs, by_row.offsets->data<std::int64_t>(), height,
                                   offsets->data<std::int64_t>(), inputs->data<std::int32_t>()});
    return Merged{pattern(shape[1], offsets, inputs), values ? sums(runs, *values) : numbers(runs)};
  }

  PatternRef diagonal(std::span<const PatternRef> patterns, const Shape& shape) {
    std::int64_t entries = 0;
    for (const PatternRef& piece : patterns) entries += piece->entries();
    const auto offsets = array<std::int64_t>(shape[0] + 1);
    const auto columns = array<std::int32_t>(entries);
    std::int64_t row = 0;
    kernels::PatternPlacing placing{};
    for (const PatternRef& piece : patterns) {
      const DevicePattern arrays = stored_arrays(context_, submission_, piece);
      placing.offsets = submission_.use<std::int64_t>(*arrays[kOffsets]);
      placing.columns = submission_.use<std::int32_t>(*arrays[kInputs]);
      placing.rows = piece->height();
      placing.entries = piece->entries();
      placing.rows_written = &piece == &patterns.back() ? shape[0] - row : placing.rows;
      placing.to_offsets = offsets->data<std::int64_t>() + row;
      placing.to_columns = columns->data<std::int32_t>() + placing.first_entry;
      launch("place_pattern", std::max(placing.entries, placing.rows_written + 1), placing);
      row += piece->height();
      placing.first_entry += piece->entries();
      placing.first_column += piece->width();
    }
    return pattern(shape[1], offsets, columns);
  }

 private:
  template <class T>
  std::shared_ptr<DeviceBuffer> array(std::int64_t length) {
    return submission_.allocate(length * sizeof(T));
  }

  template <class Arguments>
  void launch(const std::string& kernel, std::int64_t items, const Arguments& arguments) {
    if (items == 0) return;
    submission_.stream().launch(module_.kernel(kernel), launch_over(context_.device.limits, items),
                                arguments);
    ++context_.launches;
  }

  PatternRef pattern(std::int64_t width, BufferRef offsets, BufferRef columns) const {
    return std::make_shared<const Pattern>(
        static_cast<std::int32_t>(width),
        Pattern::Resident{context_.id, std::move(offsets), std::move(columns)});
  }

  /// A copy in which every index is below `limit`, so that later work is safe whatever was given.
  template <class Index>
  DeviceBufferRef checked(const Vector& given, std::int64_t limit) {
    if (!invalid_) {
      invalid_ = array<kernels::u64>(1);
      submission_.stream().fill(invalid_->data(), 0, invalid_->bytes());
    }
    const auto copy = array<Index>(given.length());
    kernels::IndexCheck check{.from = submission_.use(on_device(given.buffer)),
                              .count = given.length(),
                              .limit = limit,
                              .invalid = invalid_->data<kernels::u64>()};
    if constexpr (std::same_as<Index, std::int32_t>) {
      check.narrow = copy->template data<Index>();
    } else {
      check.wide = copy->template data<Index>();
    }
    launch(fmt::format("check_indices_{}", given.dtype), check.count, check);
    return copy;
  }

  /// Waits, and throws the faults of the work that made the two vectors.
  bool is_valid(const Vector& first, const Vector& second) {
    submission_.stream().download(&found_invalid_, invalid_->data(), sizeof(found_invalid_));
    for (const Vector* given : {&first, &second})
      context_.wait_and_check(submission_, on_device(given->buffer).error.get());
    return found_invalid_ == 0;
  }

  /// The offsets are those of the rows.
  KeyOrder sorted(const DeviceBuffer& rows, const DeviceBuffer& columns, const Shape& shape) {
    // A sort takes memory for every key that might occur, so very wide rows take two.
    constexpr int kDigitBits = 20;
    constexpr std::int64_t kDigits = std::int64_t{1} << kDigitBits;
    KeyOrder so_far = refined({}, columns, 0, kDigits - 1, std::min(shape[1], kDigits));
    if (shape[1] > kDigits)
      so_far = refined(so_far, columns, kDigitBits, -1, ((shape[1] - 1) >> kDigitBits) + 1);
    return refined(so_far, rows, 0, -1, shape[0]);
  }

  /// Sorts an earlier order again, by some bits of `keys` that are below `key_count`.
  KeyOrder refined(const KeyOrder& earlier, const DeviceBuffer& keys, int shift, std::int64_t mask,
                   std::int64_t key_count) {
    const auto count = static_cast<std::int64_t>(keys.bytes() / sizeof(std::int32_t));
    const std::int64_t* order = earlier.order ? earlier.order->data<std::int64_t>() : nullptr;
    const auto digits = array<std::int32_t>(count);
    launch("take_digits", count,
           kernels::DigitTaking{keys.data<std::int32_t>(), order, count, shift, mask,
                                digits->data<std::int32_t>()});
    KeyOrder later =
        order_by_key(context_, submission_, *digits, static_cast<std::int32_t>(key_count));
    if (order != nullptr) {
      launch("compose_orders", count,
             kernels::OrderComposition{order, later.order->data<std::int64_t>(), count});
    }
    return later;
  }

  BufferRef sums(const kernels::CoordinateRuns& runs, const Vector& values) {
    const DeviceBuffer& terms = on_device(values.buffer);
    const auto result = submission_.allocate(runs.entries * size_of(values.dtype));
    result->error = terms.error;
    launch(fmt::format("add_runs_{}", values.dtype), runs.entries,
           kernels::RunValues{runs, submission_.use(terms), result->data()});
    return result;
  }

  BufferRef numbers(const kernels::CoordinateRuns& runs) {
    const auto result = array<std::int64_t>(runs.sorted.count);
    launch("number_runs", runs.sorted.count, kernels::RunValues{runs, nullptr, result->data()});
    return result;
  }

  Context& context_;
  const Module& module_;
  Submission submission_;
  DeviceBufferRef invalid_;
  // What the one wait reads.
  kernels::u64 found_invalid_ = 0;
  std::int64_t entries_ = 0;
};

const Module& GpuPatternBuilder::module() {
  const std::lock_guard lock(mutex_);
  if (!module_) module_.emplace(context_.device, context_.compile(pattern_source()));
  return *module_;
}

PatternRef GpuPatternBuilder::compressed(const Vector& offsets, const Vector& columns,
                                         std::int32_t width) {
  return Job(*this).compressed(offsets, columns, width);
}

std::optional<PatternBuilder::Merged> GpuPatternBuilder::merged(const Vector& rows,
                                                                const Vector& columns,
                                                                const std::optional<Vector>& values,
                                                                const Shape& shape) {
  // With no position at all, there is none to put in place of a stray one.
  if (shape.elements() == 0 && rows.length() > 0) return std::nullopt;
  return Job(*this).merged(rows, columns, values, shape);
}

PatternRef GpuPatternBuilder::diagonal(std::span<const PatternRef> patterns, const Shape& shape) {
  for (const PatternRef& pattern : patterns) bring_within_reach(context_, *pattern);
  return Job(*this).diagonal(patterns, shape);
}

BufferRef GpuPatternBuilder::joined(std::span<const BufferRef> buffers) {
  std::size_t bytes = 0;
  for (const BufferRef& buffer : buffers) bytes += buffer->bytes();
  Submission submission(context_.streams);
  const auto whole = submission.allocate(bytes);
  std::byte* next = whole->data();
  for (const BufferRef& buffer : buffers) {
    const DeviceBuffer& piece = on_device(buffer);
    submission.stream().copy(next, submission.use(piece), piece.bytes());
    next += piece.bytes();
    if (!piece.error || piece.error->is_clear || piece.error == whole->error) continue;
    // A buffer carries one error word, so an earlier piece's is read now.
    if (whole->error) context_.wait_and_check(submission, whole->error.get());
    whole->error = piece.error;
  }
  return whole;
}

}  // namespace topos::detail::gpu
