// The general sparse product. The records are cut into panels of a few vectors, and the outputs
// into ranges of about equal work, so that both one record and very uneven rows keep every thread
// busy. A panel is packed, records innermost, when the layout or its reuse calls for it.

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "backends/cpu/transpose.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::detail::cpu {
namespace {

/// The outputs whose sums are held at once, before they are stored.
constexpr std::int64_t kBlock = 256;

template <class T>
class SparseKernel final : public Kernel {
 public:
  SparseKernel(const SparseStep& step, const Context& context)
      : step_(step),
        dtype_(context.plan.form(step.dense).dtype),
        loops_(std::get<ProductLoops<T>>(product_loops(context.target))),
        width_(step.records == 1
                   ? 1
                   : std::min<std::int64_t>(kMostVectors, divide_up(step.records, loops_.lanes)) *
                         loops_.lanes),
        store_(step.store, context.target, step.records * step.outputs) {}

  void run(const Frame& frame, std::byte* result) const override {
    const Pattern& pattern = frame.pattern(step_.pattern);
    const std::byte* values = frame.address(step_.values);
    frame.work.executed_edges += pattern.entries() * step_.records;
    if (step_.side == SparseSide::left) return Product(*this, frame, pattern, values, result).run();
    const auto& by_column = pattern.derived<Transposed>(DeviceId(DeviceKind::cpu), [&] {
      return std::make_shared<const Transposed>(transposed(pattern));
    });
    Product(*this, frame, *by_column.pattern, by_column.reorder(values, dtype_)->data(), result)
        .run();
  }

  std::string remark() const override {
    return width_ == 1 ? "rows of equal work" : fmt::format("panels of {} records", width_);
  }

 private:
  /// One call. Row j of `lines` lists the inputs of output j.
  class Product {
   public:
    Product(const SparseKernel& kernel, const Frame& frame, const Pattern& lines,
            const std::byte* values, std::byte* result)
        : kernel_(kernel),
          step_(kernel.step_),
          width_(kernel.width_),
          frame_(frame),
          lines_(lines),
          values_(reinterpret_cast<const T*>(values)),
          dense_(reinterpret_cast<const T*>(frame.address(step_.dense))),
          result_(result) {}

    void run() const {
      // With this many panels a thread, the last to finish costs little.
      constexpr std::int64_t kPanelsAThread = 4;
      const std::int64_t panels = divide_up(step_.records, width_);
      if (panels >= kPanelsAThread * available_threads()) return by_panels(panels);
      HostBuffer packed(packed_bytes());
      for (std::int64_t panel = 0; panel < panels; ++panel) {
        by_ranges(Piece(panel, width_, step_.records), packed.data<T>());
      }
    }

   private:
    struct Scratch {
      explicit Scratch(const Product& product)
          : store(product.kernel_.store_, product.frame_),
            sums(std::min(kBlock, product.step_.outputs) * product.width_ * sizeof(T)),
            turned(sums.bytes()) {}

      Strips::Evaluator store;
      HostBuffer sums, turned;
    };

    /// Records that are rows must be turned. Records that are columns are gathered if each input is
    /// read often enough to repay it, since rows that lie far apart crowd into few cache sets.
    bool packs() const {
      constexpr std::int64_t kLeastReuse = 4;
      if (step_.side == SparseSide::right) return step_.records > 1;
      return step_.records > width_ && lines_.entries() >= kLeastReuse * step_.inputs;
    }

    std::size_t packed_bytes() const { return packs() ? step_.inputs * width_ * sizeof(T) : 0; }

    /// The work of the outputs before `output`, for one record.
    std::int64_t work_before(std::int64_t output) const {
      constexpr std::int64_t kWorkOfAnEmptyRow = 4;
      return lines_.offsets()[output] + kWorkOfAnEmptyRow * output;
    }

    void by_panels(std::int64_t panels) const {
      parallel(panels, work_before(step_.outputs) * step_.records, [&](Tasks& tasks) {
        Scratch scratch(*this);
        HostBuffer packed(packed_bytes());
        while (const auto task = tasks.next()) {
          const Piece records(*task, width_, step_.records);
          if (packs()) pack(records, 0, step_.inputs, packed.data<T>());
          multiply(records, packed.data<T>(), 0, step_.outputs, scratch);
        }
      });
    }

    void by_ranges(Piece records, T* packed) const {
      constexpr std::int64_t kInputsInATask = 1024;
      constexpr std::int64_t kWorkInATask = 8192;
      // One record runs without vectors, so each of its terms costs as much as a vector's.
      const std::int64_t weight = std::max<std::int64_t>(width_, kernel_.loops_.lanes);
      if (packs()) {
        parallel(divide_up(step_.inputs, kInputsInATask), step_.inputs * weight, [&](Tasks& tasks) {
          while (const auto task = tasks.next()) {
            const Piece inputs(*task, kInputsInATask, step_.inputs);
            pack(records, inputs.begin, inputs.count, packed);
          }
        });
      }
      const auto first_output = [&](std::int64_t task) {
        const auto outputs = std::views::iota(std::int64_t{0}, step_.outputs);
        return std::ranges::partition_point(
                   outputs,
                   [&](std::int64_t output) { return work_before(output) < task * kWorkInATask; }) -
               outputs.begin();
      };
      const std::int64_t work = work_before(step_.outputs);
      parallel(divide_up(work, kWorkInATask), work * weight, [&](Tasks& tasks) {
        Scratch scratch(*this);
        while (const auto task = tasks.next()) {
          multiply(records, packed, first_output(*task), first_output(*task + 1), scratch);
        }
      });
    }

    void pack(Piece records, std::int64_t first, std::int64_t inputs, T* packed) const {
      T* out = packed + first * width_;
      // Spare lanes hold zeros, since a stray subnormal can slow a whole vector.
      if (records.count < width_) std::fill_n(out, inputs * width_, T{});
      if (step_.side == SparseSide::right) {
        transpose<T>(records.count, inputs,
                     rows_of(dense_ + records.begin * step_.inputs + first, step_.inputs),
                     rows_of(out, width_));
        return;
      }
      for (std::int64_t i = 0; i < inputs; ++i) {
        std::copy_n(dense_ + (first + i) * step_.records + records.begin, records.count,
                    out + i * width_);
      }
    }

    void multiply(Piece records, const T* packed, std::int64_t first, std::int64_t end,
                  Scratch& scratch) const {
      const ProductLoops<T>& loops = kernel_.loops_;
      for (; first < end; first += kBlock) {
        const SparseRows<T> rows{.offsets = lines_.offsets().data() + first,
                                 .rows = std::min(kBlock, end - first),
                                 .columns = lines_.columns().data(),
                                 .values = values_,
                                 .dense = packs() ? packed : dense_ + records.begin,
                                 .dense_stride = packs() ? width_ : step_.records,
                                 .out = scratch.sums.template data<T>(),
                                 .out_stride = std::min(width_, step_.records)};
        if (width_ == 1) {
          loops.sparse_rows_of_one(rows);
        } else {
          loops.sparse_rows(rows, static_cast<int>(divide_up(records.count, loops.lanes)));
        }
        store(records, first, rows, scratch);
      }
    }

    /// A panel of all the records leaves its sums side by side, each row overwriting the spare
    /// lanes of the one before.
    void store(Piece records, std::int64_t first, const SparseRows<T>& rows,
               Scratch& scratch) const {
      const auto write = [&](std::int64_t begin, std::int64_t count, const T* sums) {
        scratch.store.write(begin, count, result_ + begin * kernel_.store_.size(), sums);
      };
      if (step_.side == SparseSide::right && step_.records > 1) {
        T* turned = scratch.turned.template data<T>();
        transpose<T>(rows.rows, records.count, rows_of(rows.out, rows.out_stride),
                     rows_of(turned, rows.rows));
        for (std::int64_t i = 0; i < records.count; ++i) {
          write((records.begin + i) * step_.outputs + first, rows.rows, turned + i * rows.rows);
        }
      } else if (records.count == step_.records) {
        write(first * step_.records, rows.rows * step_.records, rows.out);
      } else {
        for (std::int64_t i = 0; i < rows.rows; ++i) {
          write((first + i) * step_.records + records.begin, records.count, rows.out + i * width_);
        }
      }
    }

    const SparseKernel& kernel_;
    const SparseStep& step_;
    std::int64_t width_;
    const Frame& frame_;
    const Pattern& lines_;
    const T* values_;
    const T* dense_;
    std::byte* result_;
  };

  const SparseStep& step_;
  DType dtype_;
  ProductLoops<T> loops_;
  /// The records in a panel, rounded up to whole vectors.
  std::int64_t width_;
  Strips store_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SparseStep& step, const Context& context) {
  return dispatch_product(context.plan.form(step.dense).dtype,
                          [&]<class T>(T) -> std::unique_ptr<Kernel> {
                            return std::make_unique<SparseKernel<T>>(step, context);
                          });
}

}  // namespace topos::detail::cpu
