// A task is one block of the result. For each chunk of the depth it packs both factors, then runs
// register tiles over them, so that a chunk is exactly one chain of the reference's order.

#include <algorithm>

#include <fmt/format.h>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {
namespace {

template <class T>
class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const MatmulStep& step, Target target)
      : step_(step),
        loops_(std::get<ProductLoops<T>>(product_loops(target))),
        block_rows_(block_length(step.rows, kMostRows, loops_.tile_rows)),
        block_columns_(block_length(step.columns, kMostColumns, loops_.tile_columns)),
        left_(step.left, target, step.depth),
        right_(step.right, target, step.columns),
        store_(step.store, target, step.columns) {}

  void run(const Frame& frame, std::byte* result) const override {
    const std::int64_t down = divide_up(step_.rows, block_rows_);
    const std::int64_t across = divide_up(step_.columns, block_columns_);
    const std::int64_t cost = step_.batch * step_.rows * step_.columns * step_.depth;
    parallel(step_.batch * down * across, cost, [&](Tasks& tasks) {
      Worker worker(*this, frame);
      while (const auto task = tasks.next()) {
        worker.multiply(*task / (down * across),
                        Piece(*task / across % down, block_rows_, step_.rows),
                        Piece(*task % across, block_columns_, step_.columns), result);
      }
    });
  }

  std::string remark() const override {
    return fmt::format("blocks of {} x {}, register tiles of {} x {}", block_rows_, block_columns_,
                       loops_.tile_rows, loops_.tile_columns);
  }

 private:
  // The two packed factors and the sums of a block take about 750 kB, within L2.
  static constexpr std::int64_t kMostRows = 1024 / sizeof(T);
  static constexpr std::int64_t kMostColumns = 1024 / sizeof(T);

  /// Cuts `total` into even blocks of whole tiles.
  static std::int64_t block_length(std::int64_t total, std::int64_t most, std::int64_t tile) {
    return divide_up(divide_up(total, divide_up(total, most)), tile) * tile;
  }

  class Worker {
   public:
    Worker(const MatmulKernel& kernel, const Frame& frame)
        : kernel_(kernel),
          step_(kernel.step_),
          left_(kernel.left_, frame),
          right_(kernel.right_, frame),
          store_(kernel.store_, frame),
          packed_left_(kernel.block_rows_ * kDotChunk * sizeof(T)),
          packed_right_(kernel.block_columns_ * std::min(step_.depth, kDotChunk) * sizeof(T)),
          sums_(kernel.block_rows_ * kernel.block_columns_ * sizeof(T)) {}

    void multiply(std::int64_t batch, Piece rows, Piece columns, std::byte* result) {
      const ProductLoops<T>& loops = kernel_.loops_;
      const std::int64_t stride = kernel_.block_columns_;
      const std::int64_t first_row = batch * step_.rows + rows.begin;
      for (std::int64_t chunk = 0; chunk * kDotChunk < step_.depth; ++chunk) {
        const Piece terms(chunk, kDotChunk, step_.depth);
        pack_left(first_row, rows.count, terms);
        pack_right(batch * step_.depth + terms.begin, terms.count, columns);
        for (std::int64_t row = 0; row < rows.count; row += loops.tile_rows) {
          for (std::int64_t column = 0; column < columns.count; column += loops.tile_columns) {
            loops.dense_tile({packed_left_.data<T>() + row * kDotChunk,
                              packed_right_.data<T>() + column * terms.count, terms.count,
                              sums_.data<T>() + row * stride + column, stride, chunk == 0});
          }
        }
      }
      for (std::int64_t row = 0; row < rows.count; ++row) {
        const std::int64_t begin = (first_row + row) * step_.columns + columns.begin;
        store_.write(begin, columns.count, result + begin * kernel_.store_.size(),
                     sums_.data<T>() + row * stride);
      }
    }

   private:
    void pack_left(std::int64_t first_row, std::int64_t rows, Piece terms) {
      const int tile = kernel_.loops_.tile_rows;
      for (std::int64_t row = 0; row < divide_up(rows, tile) * tile; ++row) {
        T* out = packed_left_.data<T>() + row * kDotChunk;
        if (row < rows) {
          left_.write((first_row + row) * step_.depth + terms.begin, terms.count, out);
        } else {
          std::fill_n(out, terms.count, T{});
        }
      }
    }

    void pack_right(std::int64_t first_term, std::int64_t terms, Piece columns) {
      const std::int64_t tile = kernel_.loops_.tile_columns;
      for (std::int64_t k = 0; k < terms; ++k) {
        const auto* row = static_cast<const T*>(
            right_.read((first_term + k) * step_.columns + columns.begin, columns.count));
        for (std::int64_t column = 0; column < columns.count; column += tile) {
          T* out = packed_right_.data<T>() + column * terms + k * tile;
          std::fill(std::copy_n(row + column, std::min(tile, columns.count - column), out),
                    out + tile, T{});
        }
      }
    }

    const MatmulKernel& kernel_;
    const MatmulStep& step_;
    Strips::Evaluator left_, right_, store_;
    HostBuffer packed_left_, packed_right_, sums_;
  };

  const MatmulStep& step_;
  ProductLoops<T> loops_;
  std::int64_t block_rows_, block_columns_;
  Strips left_, right_, store_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const MatmulStep& step, const Context& context) {
  return dispatch_product(step.left.dtype(), [&]<class T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<MatmulKernel<T>>(step, context.target);
  });
}

}  // namespace topos::detail::cpu
