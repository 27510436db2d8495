// The dense product, which is also the convolution. A task is one block of the result. Where the
// blocks are too few for the threads, as in a weight gradient, tasks are chunks of the depth
// instead, and their sums are added in turn afterwards.

#include <fmt/format.h>

#include "backends/cpu/product.hpp"

namespace topos::detail::cpu {
namespace {

template <class T>
class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const MatmulStep& step, const Context& context)
      : step_(step),
        product_(step, context),
        epilogue_(step.epilogue, context.target, step.rows * step.columns) {
    const std::int64_t threads = host_threads();
    by_chunks_ = product_.parts_by_chunks() && step.rows <= kMostRows &&
                 product_.chunks() >= kTasksAThread * threads &&
                 product_.panels() * divide_up(step.rows, kLeastRows) < threads &&
                 step.columns * kTileRows * divide_up(step.rows, kTileRows) <=
                     kDotChunk * (step.rows + step.columns);
    const bool tall = product_.repacks();
    const std::int64_t most =
        tall || by_chunks_ ? kMostRows : std::min(kMostRows, kSums / product_.stride());
    // Every block reads the right factor again, so short ones are made only to give each thread
    // one.
    const std::int64_t to_balance =
        tall ? 1
             : std::min(divide_up(kTasksAThread * threads, product_.panels()),
                        step.rows / kLeastRows);
    const std::int64_t wanted = std::max(divide_up(step.rows, most), to_balance);
    const std::int64_t tasks = divide_up(wanted * product_.panels(), threads) * threads;
    down_ = by_chunks_ ? 1 : std::min(tiles_, tasks / product_.panels());
    // Where the right factor is the smaller part of the data, threads share it and keep to their
    // rows.
    if (step.batch == 1 && down_ >= threads &&
        step.rows * (step.depth + step.columns) > step.depth * step.columns) {
      down_ = std::min(divide_up(down_, threads), tiles_ / threads) * threads;
      groups_ = threads;
    }
    block_rows_ = divide_up(tiles_, down_) * kTileRows;
  }

  void run(const Frame& frame, std::byte* result) const override {
    const auto packed = product_.packed(frame);
    const std::int64_t cost = step_.batch * step_.rows * step_.columns * step_.depth;
    if (by_chunks_) return run_chunks(frame, packed, cost, result);
    parallel(product_.panels() * down_, cost, [&](Tasks& tasks) {
      typename Product<T>::Worker worker(product_, frame, packed);
      Strips::Evaluator epilogue(epilogue_, frame);
      HostBuffer sums(block_rows_ * product_.stride() * sizeof(T));
      while (const auto task = tasks.next()) {
        const std::int64_t group_size = down_ / groups_;
        const auto [group_and_panel, block] = divided(*task, group_size);
        const auto [group, panel] = divided(group_and_panel, product_.panels());
        const Piece rows = rows_of(group * group_size + block);
        // Whole tiles that need no more work go straight to the result.
        const bool is_final = epilogue_.is_result() && product_.stride() == step_.columns &&
                              rows.count % kTileRows == 0;
        T* out = is_final ? reinterpret_cast<T*>(result) +
                                (panel * step_.rows + rows.begin) * step_.columns
                          : sums.data<T>();
        worker.multiply(panel, rows, Piece::between(0, product_.chunks()), out);
        if (!is_final) write(epilogue, panel, rows, out, result);
      }
    });
  }

  std::string remark() const override {
    return fmt::format("blocks of {} x {}{}, {}", block_rows_, product_.stride(),
                       by_chunks_ ? " for each chunk" : "", product_.remark());
  }

 private:
  // A block's sums take 512 kB at most, within L2, and a quarter of that unless it must be tall.
  static constexpr std::int64_t kSums = (128 << 10) / sizeof(T);
  static constexpr std::int64_t kMostRows = 512, kLeastRows = 48;
  static constexpr std::int64_t kTasksAThread = 4;

  /// The blocks of a panel differ by one register tile at most.
  Piece rows_of(std::int64_t block) const {
    return Piece::between(tiles_ * block / down_ * kTileRows,
                          std::min(tiles_ * (block + 1) / down_ * kTileRows, step_.rows));
  }

  void run_chunks(const Frame& frame, const typename Product<T>::Packed& packed, std::int64_t cost,
                  std::byte* result) const {
    const std::int64_t chunks = product_.chunks();
    const std::int64_t block = block_rows_ * product_.stride();
    const Piece rows = Piece::between(0, step_.rows);
    HostBuffer sums(product_.panels() * chunks * block * sizeof(T));
    parallel(product_.panels() * chunks, cost, [&](Tasks& tasks) {
      typename Product<T>::Worker worker(product_, frame, packed);
      while (const auto task = tasks.next())
        worker.multiply(*task / chunks, rows, {*task % chunks, 1, chunks},
                        sums.data<T>() + *task * block);
    });
    parallel(product_.panels(), product_.panels() * chunks * block, [&](Tasks& tasks) {
      Strips::Evaluator epilogue(epilogue_, frame);
      while (const auto panel = tasks.next()) {
        T* total = sums.data<T>() + *panel * chunks * block;
        for (std::int64_t chunk = 1; chunk < chunks; ++chunk)
          std::transform(total, total + block, total + chunk * block, total, std::plus{});
        write(epilogue, *panel, rows, total, result);
      }
    });
  }

  void write(Strips::Evaluator& epilogue, std::int64_t panel, Piece rows, const T* sums,
             std::byte* result) const {
    const Piece columns = product_.columns_of(panel);
    const std::int64_t first_row = product_.matrix_of(panel) * step_.rows + rows.begin;
    // Rows that fill the block lie side by side, and are stored in one go.
    const std::int64_t together = product_.stride() == step_.columns ? rows.count : 1;
    for (std::int64_t row = 0; row < rows.count; row += together) {
      const std::int64_t begin = (first_row + row) * step_.columns + columns.begin;
      // The pieces of wide rows are too short for the processor to fetch them unasked.
      constexpr std::int64_t kRowsAhead = 2;
      if (together == 1 && row + kRowsAhead < rows.count)
        prefetch(result + (begin + kRowsAhead * step_.columns) * epilogue_.size(),
                 columns.count * epilogue_.size());
      epilogue.write(begin, together * columns.count, result + begin * epilogue_.size(),
                     sums + row * product_.stride());
    }
  }

  const MatmulStep& step_;
  Product<T> product_;
  Strips epilogue_;
  bool by_chunks_ = false;
  /// A panel's rows, in register tiles and in blocks.
  std::int64_t tiles_ = divide_up(step_.rows, kTileRows), down_ = 1;
  std::int64_t block_rows_ = 0;
  /// Tasks take each group of blocks through all the panels before the next.
  std::int64_t groups_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const MatmulStep& step, const Context& context) {
  return kernel_summing_in<MatmulKernel>(step.dtypes.accumulator, step, context);
}

}  // namespace topos::detail::cpu
