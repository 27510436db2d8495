// The general sparse product. The records are divided into panels of a few vectors, and the outputs
// into ranges of about equal work, so that both one record and very uneven rows keep every thread
// busy. A panel is packed, records innermost, when the layout or its reuse calls for it.
// Panels narrow if they then stay in L2. No row is split among threads, so its sum keeps its order.

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "backends/cpu/cache.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/sparse_lines.hpp"
#include "backends/cpu/strips.hpp"
#include "backends/cpu/transpose.hpp"

namespace topos::detail::cpu {
namespace {

/// The sums that are held at once, before they are stored. They stay in L1.
constexpr std::int64_t kBlockBytes = 16 << 10;

template <class T>
class SparseKernel final : public Kernel {
 public:
  SparseKernel(const SparseStep& step, const Context& context)
      : step_(step),
        loops_(std::get<ProductLoops<T>>(product_loops(context.target))),
        block_loops_(std::get<BlockLoops<T>>(block_loops(context.target))),
        transpose_(transposer(context.target, sizeof(T))),
        width_(panel_width(step, loops_.lanes, context.plan.form(step.pattern))),
        epilogue_(step.epilogue, context.target, step.records * step.outputs) {}

  void run(const Frame& frame, std::byte* result) const override {
    const Pattern& pattern = frame.pattern(step_.pattern);
    const auto* values = reinterpret_cast<const T*>(frame.address(step_.values));
    frame.work.executed_edges += pattern.entries() * step_.records;
    const auto lines = SparseLines<T>::of(pattern, values, step_.lines(), loops_, block_loops_);
    Product(*this, frame, *lines, result).run();
  }

  std::string remark() const override {
    return width_ == 1 ? "rows of equal work" : fmt::format("panels of {} records", width_);
  }

 private:
  /// Every term reads its panel at random, so the panel narrows if it then stays in L2: down to a
  /// cache line for each input, or for blocks to two, since each panel reads all their weights.
  static std::int64_t panel_width(const SparseStep& step, std::int64_t lanes, const Form& pattern) {
    if (step.records == 1) return 1;
    const std::int64_t widest =
        std::min<std::int64_t>(kMostVectors, divide_up(step.records, lanes));
    // Columns that make one panel are read in place. Narrower ones must be copied, which takes
    // many terms to repay.
    constexpr std::int64_t kLeastTerms = 16;
    if (step.side == SparseSide::left && step.records <= widest * lanes &&
        *pattern.capacity < kLeastTerms * step.inputs) {
      return widest * lanes;
    }
    const std::int64_t least_bytes = (pattern.block ? 2 : 1) * kCacheLineBytes;
    const std::int64_t vector_bytes = lanes * std::int64_t{sizeof(T)};
    for (std::int64_t vectors = widest; vectors * vector_bytes >= least_bytes; vectors /= 2) {
      if (step.inputs * vectors * vector_bytes <= resident_bytes()) return vectors * lanes;
    }
    return widest * lanes;
  }

  /// One call.
  class Product {
   public:
    Product(const SparseKernel& kernel, const Frame& frame, const SparseLines<T>& lines,
            std::byte* result)
        : kernel_(kernel),
          step_(kernel.step_),
          width_(kernel.width_),
          frame_(frame),
          lines_(lines),
          dense_(reinterpret_cast<const T*>(frame.address(step_.dense))),
          result_(result) {}

    void run() const {
      // With this many panels a thread, the last to finish costs little.
      constexpr std::int64_t kPanelsAThread = 4;
      const std::int64_t threads = host_threads();
      const std::int64_t panels = divide_up(step_.records, width_);
      if (panels >= kPanelsAThread * threads) return by_panels(panels, 1);
      // Each thread must draw a panel into its own L2 in any case, and packing it there costs less
      // than passing its lines between the threads.
      if (packs() && step_.inputs * width_ * std::int64_t{sizeof(T)} <= resident_bytes())
        return by_panels(panels, threads / std::gcd(panels, threads));
      HostBuffer packed(packed_bytes());
      for (std::int64_t panel = 0; panel < panels; ++panel) {
        by_ranges(Piece(panel, width_, step_.records), packed.data<T>());
      }
    }

   private:
    struct Scratch {
      explicit Scratch(const Product& product)
          : epilogue(product.kernel_.epilogue_, product.frame_),
            sums(std::min(product.block_, product.step_.outputs) * product.width_ * sizeof(T)),
            transposed(sums.bytes()) {}

      Strips::Evaluator epilogue;
      HostBuffer sums, transposed;
    };

    /// Records that are rows must be transposed. Records that are columns are gathered if each
    /// input is read often enough to repay it, since rows that lie far apart crowd into few cache
    /// sets.
    bool packs() const {
      constexpr std::int64_t kLeastReuse = 4;
      if (step_.side == SparseSide::right) return step_.records > 1;
      const std::int64_t loads = lines_.terms_before(step_.outputs) / lines_.bundle();
      return step_.records > width_ && loads >= kLeastReuse * step_.inputs;
    }

    std::size_t packed_bytes() const {
      return packs() ? room_for_gathers(step_.inputs * width_ * sizeof(T)) : 0;
    }

    /// The work of the outputs before `output`, for one record.
    std::int64_t work_before(std::int64_t output) const {
      constexpr std::int64_t kWorkOfAnEmptyRow = 4;
      return lines_.terms_before(output) + kWorkOfAnEmptyRow * output;
    }

    /// The first output of a bundle that has at least `work` before it, or else the end.
    std::int64_t output_after(std::int64_t work) const {
      const std::int64_t size = lines_.bundle();
      const auto bundles = std::views::iota(std::int64_t{0}, step_.outputs / size);
      const auto is_earlier = [&](std::int64_t bundle) {
        return work_before(bundle * size) < work;
      };
      return (std::ranges::partition_point(bundles, is_earlier) - bundles.begin()) * size;
    }

    /// A task packs a panel for itself, and takes one of `parts` ranges of its outputs.
    void by_panels(std::int64_t panels, std::int64_t parts) const {
      const std::int64_t work = work_before(step_.outputs);
      const std::int64_t share = divide_up(work, parts);
      parallel(panels * parts, work * step_.records, [&](Tasks& tasks) {
        Scratch scratch(*this);
        HostBuffer packed(packed_bytes());
        std::int64_t held = -1;
        while (const auto task = tasks.next()) {
          const std::int64_t panel = *task / parts;
          const std::int64_t part = *task % parts;
          const Piece records(panel, width_, step_.records);
          if (packs() && std::exchange(held, panel) != panel)
            pack(records, 0, step_.inputs, packed.data<T>());
          multiply(records, packed.data<T>(), output_after(part * share),
                   output_after((part + 1) * share), scratch);
        }
      });
    }

    void by_ranges(Piece records, T* packed) const {
      constexpr std::int64_t kInputsInATask = 1024;
      // One record runs without vectors, so each of its terms costs as much as several lanes.
      const std::int64_t weight = std::max<std::int64_t>(width_, 4);
      if (packs()) {
        parallel_pieces(step_.inputs, kInputsInATask, step_.inputs * weight,
                        [&](Piece inputs) { pack(records, inputs.begin, inputs.count, packed); });
      }
      const std::int64_t work = work_before(step_.outputs);
      // A long range lets its loops fetch ahead.
      constexpr std::int64_t kLeastWork = 8192, kTasksAThread = 16;
      const std::int64_t share = std::max(work / kTasksAThread / host_threads(), kLeastWork);
      parallel(divide_up(work, share), work * weight, [&](Tasks& tasks) {
        Scratch scratch(*this);
        while (const auto task = tasks.next()) {
          multiply(records, packed, output_after(*task * share), output_after((*task + 1) * share),
                   scratch);
        }
      });
    }

    void pack(Piece records, std::int64_t first, std::int64_t inputs, T* packed) const {
      T* out = packed + first * width_;
      // Spare lanes hold zeros, since a stray subnormal can slow a whole vector.
      if (records.count < width_) std::fill_n(out, inputs * width_, T{});
      if (step_.side == SparseSide::right) {
        // The prefetcher keeps up with this many rows of the factor.
        constexpr std::int64_t kRows = 16;
        for (std::int64_t row = 0; row < records.count; row += kRows) {
          kernel_.transpose_({std::min(kRows, records.count - row), inputs,
                              dense_ + (records.begin + row) * step_.inputs + first, step_.inputs,
                              out + row, width_});
        }
        return;
      }
      for (std::int64_t i = 0; i < inputs; ++i) {
        std::copy_n(dense_ + (first + i) * step_.records + records.begin, records.count,
                    out + i * width_);
      }
    }

    void multiply(Piece records, const T* packed, std::int64_t first, std::int64_t end,
                  Scratch& scratch) const {
      Panel<T> panel{
          .dense = packs() ? packed : dense_ + records.begin,
          .dense_stride = packs() ? width_ : step_.records,
          .vectors =
              width_ == 1 ? 0 : static_cast<int>(divide_up(records.count, kernel_.loops_.lanes)),
          .out = scratch.sums.template data<T>(),
          .out_stride = std::min(width_, step_.records)};
      // Whole vectors of a result whose records are columns are stored straight from the registers.
      if (kernel_.epilogue_.is_result() && step_.side == SparseSide::left &&
          records.count % kernel_.loops_.lanes == 0 && width_ > 1) {
        panel.out = reinterpret_cast<T*>(result_) + first * step_.records + records.begin;
        panel.out_stride = step_.records;
        return lines_.sum(Piece::between(first, end), panel);
      }
      while (first < end) {
        // Blocks end on multiples of their size, so that their stores fill whole cache lines.
        const Piece outputs = Piece::between(first, std::min((first / block_ + 1) * block_, end));
        lines_.sum(outputs, panel);
        epilogue(records, outputs, panel, scratch);
        first = outputs.end();
      }
    }

    /// A panel of all the records leaves its sums side by side, each row overwriting the spare
    /// lanes of the one before.
    void epilogue(Piece records, Piece outputs, const Panel<T>& panel, Scratch& scratch) const {
      const std::int64_t first = outputs.begin;
      const auto write = [&](std::int64_t begin, std::int64_t count, const T* sums) {
        scratch.epilogue.write(begin, count, result_ + begin * kernel_.epilogue_.size(), sums);
      };
      if (step_.side == SparseSide::right && step_.records > 1) {
        if (kernel_.epilogue_.is_result()) {
          T* corner = reinterpret_cast<T*>(result_) + records.begin * step_.outputs + first;
          return kernel_.transpose_({.rows = outputs.count,
                                     .columns = records.count,
                                     .from = panel.out,
                                     .from_stride = panel.out_stride,
                                     .to = corner,
                                     .to_stride = step_.outputs,
                                     .streams = kernel_.streams_});
        }
        T* transposed = scratch.transposed.template data<T>();
        kernel_.transpose_(
            {outputs.count, records.count, panel.out, panel.out_stride, transposed, outputs.count});
        for (std::int64_t i = 0; i < records.count; ++i) {
          write((records.begin + i) * step_.outputs + first, outputs.count,
                transposed + i * outputs.count);
        }
      } else if (records.count == step_.records) {
        write(first * step_.records, outputs.count * step_.records, panel.out);
      } else {
        for (std::int64_t i = 0; i < outputs.count; ++i) {
          write((first + i) * step_.records + records.begin, records.count, panel.out + i * width_);
        }
      }
    }

    const SparseKernel& kernel_;
    const SparseStep& step_;
    std::int64_t width_;
    /// The outputs whose sums are held at once.
    std::int64_t block_ = std::bit_floor(kBlockBytes / sizeof(T) /
                                         std::max<std::int64_t>(width_, kernel_.loops_.lanes));
    const Frame& frame_;
    const SparseLines<T>& lines_;
    const T* dense_;
    std::byte* result_;
  };

  const SparseStep& step_;
  ProductLoops<T> loops_;
  BlockLoops<T> block_loops_;
  Transposer transpose_;
  /// The records in a panel, rounded up to whole vectors.
  std::int64_t width_;
  Strips epilogue_;
  bool streams_ =
      outgrows_cache(step_.records * step_.outputs * std::int64_t{sizeof(T)}, host_threads());
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SparseStep& step, const Context& context) {
  return kernel_summing_in<SparseKernel>(context.plan.form(step.dense).dtype, step, context);
}

}  // namespace topos::detail::cpu
