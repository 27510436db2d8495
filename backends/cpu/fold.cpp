// The fold, which is also the transposed convolution. A slab is the windows, or the results, at one
// position of the first folded axis. A task owns some slabs of the result, computes the slabs of
// terms that reach them into cache, a few at a time, and adds those in the order of their windows.

#include <algorithm>
#include <deque>
#include <limits>

#include "backends/cpu/product.hpp"

namespace topos::detail::cpu {
namespace {

template <class T>
class FoldKernel final : public Kernel {
 public:
  using Packed = typename Product<T>::Packed;

  FoldKernel(const FoldStep& step, DType dtype, const Context& context)
      : step_(step),
        add_(loop_finder(context.target)("add", dtype, dtype)),
        loops_(std::get<ProductLoops<T>>(product_loops(context.target))),
        levels_(step.axes.size()) {
    Level level{.rows = 1, .terms = step.inner, .results = step.inner};
    for (std::size_t i = levels_.size(); i-- > 0;) {
      levels_[i] = level;
      level = {level.rows * step.axes[i].windows, level.terms * step.axes[i].taps,
               level.results * step.axes[i].length};
    }
    columns_ = level.terms;
    cost_ = step.outer * level.rows * columns_;
    if (step.axes.size() > 1 && step.axes.back().taps <= kDotChunk &&
        step.axes.back().windows * columns_ <= std::numeric_limits<std::int32_t>::max()) {
      line_.emplace(step.axes.back(), columns_ / step.inner);
    }
    if (const auto* product = std::get_if<MatmulStep>(&step.terms)) {
      product_.emplace(*product, context);
      cost_ *= product->depth;
    } else {
      load_.emplace(std::get<Expression>(step.terms), context.target, cost_);
    }
    together_ = std::max<std::int64_t>(kGroupBytes / sizeof(T) / (levels_[0].rows * columns_), 1);
    // Where tasks split an image, both compute the windows that span the split.
    const FoldedAxis& first = step.axes[0];
    const std::int64_t threads = host_threads();
    const std::int64_t parts = divide_up(kTasksAThread * threads, step.outer);
    task_ =
        parts > 1
            ? std::max(divide_up(first.length, parts), std::min(first.length, kLeastSpans * span()))
            : first.length *
                  std::clamp<std::int64_t>(together_ / first.windows, 1, step.outer / threads);
  }

  void run(const Frame& frame, std::byte* result) const override {
    const Packed packed = product_ ? product_->packed(frame) : Packed{};
    const std::int64_t slabs = step_.outer * step_.axes[0].length;
    parallel(divide_up(slabs, task_), cost_, [&](Tasks& tasks) {
      Worker worker(*this, frame, packed);
      while (const auto task = tasks.next())
        worker.fold({*task, task_, slabs}, reinterpret_cast<T*>(result));
    });
  }

  std::string remark() const override {
    return product_ ? product_->remark() : "strips, added by rows";
  }

 private:
  static constexpr std::int64_t kGroupBytes = 128 << 10, kTasksAThread = 2, kLeastSpans = 4;

  /// One step along an axis passes this many windows, terms within a window, and results.
  struct Level {
    std::int64_t rows, terms, results;
  };

  /// The fold along the last axis as a sparse matrix of ones: a position's row lists its terms. A
  /// product with it has the bits of the sum, and keeps each sum in a register.
  struct Line {
    Line(const FoldedAxis& axis, std::int64_t taps_of_a_window) : offsets{0} {
      for (std::int64_t position = 0; position < axis.length; ++position) {
        for (std::int64_t tap = axis.taps; tap-- > 0;) {
          const std::int64_t start = position - tap * axis.slide.dilation;
          const std::int64_t window = start / axis.slide.stride;
          if (start >= 0 && start % axis.slide.stride == 0 && window < axis.windows)
            terms.push_back(static_cast<std::int32_t>(window * taps_of_a_window + tap));
        }
        offsets.push_back(std::ssize(terms));
      }
      ones.assign(terms.size(), T{1});
    }

    std::vector<std::int64_t> offsets;
    std::vector<std::int32_t> terms;
    std::vector<T> ones;
  };

  /// The last vectors go first, since they may spill into the next position.
  void fold_line(const T* terms, T* sums) const {
    const std::int64_t width = kMostVectors * loops_.lanes;
    for (std::int64_t part = divide_up(step_.inner, width); part-- > 0;) {
      const Piece lanes(part, width, step_.inner);
      loops_.sparse_rows({.offsets = line_->offsets.data(),
                          .rows = step_.axes.back().length,
                          .columns = line_->terms.data(),
                          .values = line_->ones.data(),
                          .dense = terms + lanes.begin,
                          .dense_stride = step_.inner,
                          .out = sums + lanes.begin,
                          .out_stride = step_.inner},
                         static_cast<int>(divide_up(lanes.count, loops_.lanes)));
    }
  }

  std::int64_t span() const { return (step_.axes[0].taps - 1) * step_.axes[0].slide.dilation + 1; }

  class Worker {
   public:
    Worker(const FoldKernel& kernel, const Frame& frame, const Packed& packed)
        : kernel_(kernel),
          axes_(kernel.step_.axes),
          terms_(most_rows() * kernel.columns_ * sizeof(T)),
          sums_(kernel.product_ ? (most_rows() + kTileRows) * kernel.product_->stride() * sizeof(T)
                                : 0) {
      if (kernel.product_) {
        product_.emplace(*kernel.product_, frame, packed);
      } else {
        load_.emplace(*kernel.load_, frame);
      }
      for (std::size_t i = 0; i + 1 < axes_.size(); ++i)
        partials_.emplace_back(kernel.levels_[i].results * sizeof(T));
    }

    void fold(Piece slabs, T* result) {
      const FoldedAxis& axis = axes_[0];
      const Level& level = kernel_.levels_[0];
      std::fill_n(result + slabs.begin * level.results, slabs.count * level.results, T{});
      // How many slabs of windows start before a position, which may be outside its image.
      const auto before = [&](std::int64_t image, std::int64_t position) {
        return image * axis.windows +
               std::min(divide_up(std::max<std::int64_t>(position, 0), axis.slide.stride),
                        axis.windows);
      };
      const std::int64_t last = slabs.end() - 1;
      const std::int64_t end = before(last / axis.length, last % axis.length + 1);
      for (std::int64_t begin =
               before(slabs.begin / axis.length, slabs.begin % axis.length - kernel_.span() + 1);
           begin < end; begin += kernel_.together_) {
        const std::int64_t count = std::min(kernel_.together_, end - begin);
        const T* terms = compute(begin * level.rows, count * level.rows);
        std::int64_t image = begin / axis.windows;
        std::int64_t window = begin % axis.windows;
        for (std::int64_t i = 0; i < count; ++i, terms += level.rows * kernel_.columns_) {
          for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
            const std::int64_t slab =
                image * axis.length + window * axis.slide.stride + tap * axis.slide.dilation;
            if (slab >= slabs.begin && slab <= last)
              add_slab(0, terms + tap * level.terms, result + slab * level.results);
          }
          if (++window < axis.windows) continue;
          window = 0;
          ++image;
        }
      }
    }

   private:
    std::int64_t most_rows() const {
      return std::min(kernel_.together_, kernel_.step_.outer * axes_[0].windows) *
             kernel_.levels_[0].rows;
    }

    const T* compute(std::int64_t first_row, std::int64_t rows) {
      const std::int64_t width = kernel_.columns_;
      if (load_ && kernel_.line_) {
        // `fold_line` reads whole vectors past the last term, which borrowed memory does not allow.
        load_->write(first_row * width, rows * width, terms_.data());
        return terms_.data<T>();
      }
      if (load_)
        return static_cast<const T*>(load_->read(first_row * width, rows * width, terms_.data()));
      const Product<T>& product = *kernel_.product_;
      for (std::int64_t panel = 0; panel < product.panels(); ++panel) {
        product_->multiply(panel, Piece::between(first_row, first_row + rows),
                           Piece::between(0, product.chunks()), sums_.data<T>());
        if (product.panels() == 1 && product.stride() == width) return sums_.data<T>();
        gather(product.matrix_of(panel), product.columns_of(panel), rows);
      }
      return terms_.data<T>();
    }

    /// Copies a panel's sums among the terms. With several groups, each tap is a run of its own.
    void gather(std::int64_t group, Piece columns, std::int64_t rows) {
      const std::int64_t groups = std::get<MatmulStep>(kernel_.step_.terms).batch;
      const std::int64_t run = groups == 1 ? kernel_.columns_ : kernel_.step_.inner / groups;
      for (std::int64_t column = columns.begin, count = 0; column < columns.end();
           column += count) {
        count = std::min(run - column % run, columns.end() - column);
        const T* from = sums_.data<T>() + column - columns.begin;
        T* to = terms_.data<T>() + (column / run * groups + group) * run + column % run;
        for (std::int64_t row = 0; row < rows; ++row)
          std::copy_n(from + row * kernel_.product_->stride(), count, to + row * kernel_.columns_);
      }
    }

    void add(const T* terms, std::int64_t count, T* sums) const {
      constexpr std::int64_t kLeastForACall = 16;
      if (count >= kLeastForACall) return kernel_.add_(sums, {sums, terms}, count);
      for (std::int64_t i = 0; i < count; ++i) sums[i] += terms[i];
    }

    /// Adds one tap of one window along axis `i`, folded along all the axes after it.
    void add_slab(std::size_t i, const T* terms, T* sums) {
      const std::int64_t results = kernel_.levels_[i].results;
      if (i + 1 == axes_.size()) return add(terms, results, sums);
      const FoldedAxis& axis = axes_[i + 1];
      const Level& level = kernel_.levels_[i + 1];
      T* partial = partials_[i].template data<T>();
      if (i + 2 == axes_.size() && kernel_.line_) {
        kernel_.fold_line(terms, partial);
        return add(partial, results, sums);
      }
      std::fill_n(partial, results, T{});
      for (std::int64_t window = 0; window < axis.windows;
           ++window, terms += level.rows * kernel_.columns_) {
        T* start = partial + window * axis.slide.stride * level.results;
        for (std::int64_t tap = 0; tap < axis.taps; ++tap)
          add_slab(i + 1, terms + tap * level.terms,
                   start + tap * axis.slide.dilation * level.results);
      }
      add(partial, results, sums);
    }

    const FoldKernel& kernel_;
    const std::vector<FoldedAxis>& axes_;
    HostBuffer terms_, sums_;
    std::deque<HostBuffer> partials_;
    std::optional<typename Product<T>::Worker> product_;
    std::optional<Strips::Evaluator> load_;
  };

  const FoldStep& step_;
  Loop add_;
  ProductLoops<T> loops_;
  std::vector<Level> levels_;
  std::optional<Line> line_;
  std::optional<Product<T>> product_;
  std::optional<Strips> load_;
  std::int64_t columns_ = 0, cost_ = 0;
  /// The slabs of terms that are computed at once, and the slabs of results in a task.
  std::int64_t together_ = 0, task_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const FoldStep& step, const Context& context) {
  const auto* product = std::get_if<MatmulStep>(&step.terms);
  const DType dtype =
      (product != nullptr ? product->left : std::get<Expression>(step.terms)).dtype();
  return kernel_summing_in<FoldKernel>(dtype, step, dtype, context);
}

}  // namespace topos::detail::cpu
