// A pass reduces each block of kReduceBlock rows to one, and passes repeat until one row is left.
// Every level is the elementwise loop of the combining primitive, over whole strips.

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cpu/halving.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "backends/cpu/transpose.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {
namespace {

/// Rows of at least this many elements fill a strip well enough by themselves.
constexpr std::int64_t kWideRow = 128;
/// A block of up to this many elements is loaded whole however wide its rows.
constexpr std::int64_t kSmallBlock = 4096;
/// The temporaries of a wide reduction are one strip for each level of its tree.
constexpr int kLevels = std::bit_width(static_cast<std::uint64_t>(kReduceBlock));

/// What a pass reduces: the step's load expression, or the partial results of the pass before.
class Source {
 public:
  Source(const Strips& load, const Frame& frame, const std::byte* partials)
      : size_(load.size()), partials_(partials) {
    if (partials == nullptr) load_.emplace(load, frame);
  }

  void write(std::int64_t begin, std::int64_t count, std::byte* out) {
    if (load_) return load_->write(begin, count, out);
    std::memcpy(out, partials_ + begin * size_, count * size_);
  }

  const void* read(std::int64_t begin, std::int64_t count, std::byte* room = nullptr) {
    return load_ ? load_->read(begin, count, room) : partials_ + begin * size_;
  }

  void prefetch(std::int64_t begin, std::int64_t count) const {
    if (load_) load_->prefetch(begin, count);
  }

 private:
  std::size_t size_;
  const std::byte* partials_;
  std::optional<Strips::Evaluator> load_;
};

/// Takes [outer, length, inner] to [outer, blocks, inner].
struct Pass {
  Loop combine;
  Transposer transpose;
  std::size_t size;
  std::int64_t outer, length, inner;
  std::byte* out;

  std::int64_t blocks() const { return divide_up(length, kReduceBlock); }

  /// Reduces `rows` rows that lie `pitch` apart, from the one at index `begin`, into `sums`. The
  /// last halving joins the even rows with the odd, and so on down. `spare` has a strip for each
  /// level.
  void reduce_strided(Source& source, std::int64_t begin, std::int64_t rows, std::int64_t pitch,
                      std::int64_t width, std::byte* sums, std::byte* spare) const {
    const std::int64_t odd = begin + pitch;
    if (rows == 1) return source.write(begin, width, sums);
    if (rows == 2)
      return combine(sums, {source.read(begin, width, sums), source.read(odd, width)}, width);
    reduce_strided(source, begin, (rows + 1) / 2, 2 * pitch, width, sums, spare);
    if (rows / 2 == 1) return combine(sums, {sums, source.read(odd, width)}, width);
    reduce_strided(source, odd, rows / 2, 2 * pitch, width, spare, spare + width * size);
    combine(sums, {sums, spare}, width);
  }

  void wide(Source& source, Tasks& tasks) const {
    HostBuffer spare(kLevels * std::min(inner, kStrip) * size);
    const std::int64_t strips = divide_up(inner, kStrip);
    while (const auto task = tasks.next()) {
      const std::int64_t block = *task / strips;
      const Piece rows(block % blocks(), kReduceBlock, length);
      const Piece columns(*task % strips, kStrip, inner);
      reduce_strided(source, (block / blocks() * length + rows.begin) * inner + columns.begin,
                     rows.count, inner, columns.count, out + (block * inner + columns.begin) * size,
                     spare.data());
    }
  }

  /// Writes the first halving of `count` elements from `begin`, which reads memory as two streams.
  void halve(Source& source, std::int64_t begin, std::int64_t count, std::int64_t half,
             std::byte* data) const {
    const std::int64_t pairs = count - half;
    for (std::int64_t i = 0; i < pairs; i += kStrip) {
      const std::int64_t part = std::min(kStrip, pairs - i);
      std::byte* sums = data + i * size;
      combine(sums, {source.read(begin + i, part, sums), source.read(begin + half + i, part)},
              part);
    }
    if (pairs < half) source.write(begin + pairs, half - pairs, data + pairs * size);
  }

  void narrow(Source& source, Tasks& tasks) const {
    HostBuffer data(std::min(length, kReduceBlock) * inner * size);
    while (const auto task = tasks.next()) {
      const Piece some(*task, kBlocksInATask, outer * blocks());
      for (std::int64_t block = some.begin; block < some.end(); ++block) {
        const Piece rows(block % blocks(), kReduceBlock, length);
        const std::int64_t left =
            rows.count * inner > kStrip && rows.count > 1 ? half_of(rows.count) : rows.count;
        halve(source, (block / blocks() * length + rows.begin) * inner, rows.count * inner,
              left * inner, data.data());
        reduce_rows(combine, size, data.data(), left, inner);
        std::memcpy(out + block * inner * size, data.data(), inner * size);
      }
    }
  }

  void transposed(Source& source, Tasks& tasks) const {
    const std::int64_t together = lines_to_transpose(length);
    HostBuffer room(std::min(outer, together) * length * size);
    HostBuffer data(room.bytes());
    while (const auto task = tasks.next()) {
      const Piece mine(*task, kTransposesInATask * together, outer);
      for (std::int64_t first = mine.begin; first < mine.end(); first += together) {
        const std::int64_t results = std::min(together, mine.end() - first);
        const void* lines = source.read(first * length, results * length, room.data());
        source.prefetch((first + results) * length, results * length);
        transpose({results, length, lines, length, data.data(), results});
        reduce_rows(combine, size, data.data(), length, results);
        std::memcpy(out + first * size, data.data(), results * size);
      }
    }
  }

  void run(const Strips& load, const Frame& frame, const std::byte* partials) const {
    const auto each = [&](std::int64_t count, void (Pass::*reduce)(Source&, Tasks&) const) {
      parallel(count, outer * length * inner * load.cost(), [&](Tasks& tasks) {
        Source source(load, frame, partials);
        (this->*reduce)(source, tasks);
      });
    };
    if (inner >= kWideRow && length * inner > kSmallBlock)
      return each(outer * blocks() * divide_up(inner, kStrip), &Pass::wide);
    if (inner == 1 && pays_to_transpose(outer, length))
      return each(divide_up(outer, kTransposesInATask * lines_to_transpose(length)),
                  &Pass::transposed);
    each(divide_up(outer * blocks(), kBlocksInATask), &Pass::narrow);
  }

  static constexpr std::int64_t kBlocksInATask = 16;
  static constexpr std::int64_t kTransposesInATask = 2;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const ReduceStep& step, const Context& context) {
  const Target target = context.target;
  const DType dtype = step.load.dtype();
  const Pass first{loop_finder(target)(step.combine->name, dtype, dtype),
                   transposer(target, size_of(dtype)),
                   size_of(dtype),
                   step.outer,
                   step.length,
                   step.inner};
  const std::int64_t lines = step.outer * step.inner;
  auto run = [first, lines, load = Strips(step.load, target, lines * step.length),
              epilogue = Strips(step.epilogue, target, lines)](const Frame& frame,
                                                               std::byte* result) {
    Pass pass = first;
    std::unique_ptr<HostBuffer> partials;
    do {
      std::unique_ptr<HostBuffer> next;
      if (pass.blocks() > 1 || !epilogue.is_result()) {
        next = std::make_unique<HostBuffer>(lines * pass.blocks() * pass.size);
      }
      pass.out = next ? next->data() : result;
      pass.run(load, frame, partials ? partials->data() : nullptr);
      partials = std::move(next);
      pass.length = pass.blocks();
    } while (pass.length > 1);
    if (partials) epilogue.write_all(frame, lines, result, partials->data());
  };
  return kernel_of("strips, reduced in halves", std::move(run));
}

}  // namespace topos::detail::cpu
