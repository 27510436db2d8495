// The dense product, which is also the convolution. A task is one block of the result, and takes
// the depth a chunk at a time, so that a register tile runs exactly one chain of the reference's
// order. The right factor is packed, once and for all if it is a constant. The left is read in
// place wherever its terms lie in runs, through a table of their offsets: for a convolution that is
// the padded image itself.

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "core/tensor/dispatch.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {
namespace {

/// Cuts `total` into even blocks of whole tiles.
std::int64_t block_length(std::int64_t total, std::int64_t most, std::int64_t tile) {
  return divide_up(divide_up(total, divide_up(total, most)), tile) * tile;
}

/// Where each row and term of a left factor lies, if it is worth reading in place.
std::optional<SplitAccess> in_place(const MatmulStep& step) {
  const Expression::Node* load = step.left.only_load();
  auto split = load != nullptr ? split_at(load->access, step.depth) : std::nullopt;
  const bool has_runs =
      split && (split->columns.axes.empty() || split->columns.axes.back().stride == 1);
  return has_runs ? split : std::nullopt;
}

template <class T>
class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const MatmulStep& step, const Context& context)
      : step_(step),
        loops_(std::get<ProductLoops<T>>(product_loops(context.target))),
        tile_columns_(std::min<std::int64_t>(loops_.most_tile_vectors,
                                             divide_up(step.columns, loops_.lanes)) *
                      loops_.lanes),
        block_columns_(block_length(step.columns, kMostColumns, tile_columns_)),
        across_(divide_up(step.columns, block_columns_)),
        in_place_(in_place(step)),
        left_(step.left, context.target, step.depth),
        right_(step.right, context.target, step.columns),
        store_(step.store, context.target, step.rows * step.columns) {
    // A constant that would mostly be padding, or that the batch repeats, is not worth keeping.
    const Expression::Node& right = step.right.nodes.front();
    if (context.plan.locations[right.value].kind == Location::Kind::constant &&
        !right.access.repeats() && 2 * step.columns >= tile_columns_) {
      pack_all(context.constants_frame);
    }
    // Each block packs the right factor again unless it is kept, so then blocks are tall.
    const std::int64_t down =
        divide_up((packed_ ? kTasksAThread : 1) * available_threads(), step.batch * across_);
    block_rows_ = block_length(
        step.rows, std::min(packed_ ? kMostRows / 4 : kMostRows, divide_up(step.rows, down)),
        kTileRows);
  }

  void run(const Frame& frame, std::byte* result) const override {
    const std::int64_t down = divide_up(step_.rows, block_rows_);
    const std::int64_t cost = step_.batch * step_.rows * step_.columns * step_.depth;
    parallel(step_.batch * across_ * down, cost, [&](Tasks& tasks) {
      Worker worker(*this, frame);
      while (const auto task = tasks.next()) {
        worker.multiply(*task / down, Piece(*task % down, block_rows_, step_.rows), result);
      }
    });
  }

  std::string remark() const override {
    return fmt::format("blocks of {} x {}, register tiles of {} x {}; left {}, right packed {}",
                       block_rows_, block_columns_, kTileRows, tile_columns_,
                       in_place_ ? "in place" : "copied", packed_ ? "once" : "by each block");
  }

 private:
  // A chunk of the right factor takes 256 kB and a block's sums 512 kB at most, within L2.
  static constexpr std::int64_t kMostRows = 512;
  static constexpr std::int64_t kMostColumns = 1024 / sizeof(T);
  static constexpr std::int64_t kTasksAThread = 4;

  /// A panel is one block of columns of one matrix of the batch.
  Piece columns_of(std::int64_t panel) const {
    return {panel % across_, block_columns_, step_.columns};
  }

  /// Writes some terms of a panel tile after tile, and within a tile term after term.
  void pack(Strips::Evaluator& right, std::int64_t panel, Piece terms, T* out) const {
    const Piece columns = columns_of(panel);
    const std::int64_t first_term = panel / across_ * step_.depth + terms.begin;
    for (std::int64_t k = 0; k < terms.count; ++k) {
      const auto* row = static_cast<const T*>(
          right.read((first_term + k) * step_.columns + columns.begin, columns.count));
      for (std::int64_t column = 0; column < columns.count; column += tile_columns_) {
        T* place = out + column * terms.count + k * tile_columns_;
        std::fill(std::copy_n(row + column, std::min(tile_columns_, columns.count - column), place),
                  place + tile_columns_, T{});
      }
    }
  }

  std::int64_t packed_offset(std::int64_t panel, Piece terms) const {
    return (panel * step_.depth + terms.begin) * block_columns_;
  }

  void pack_all(const Frame& constants) {
    const std::int64_t chunks = divide_up(step_.depth, kDotChunk);
    packed_.emplace(step_.batch * across_ * step_.depth * block_columns_ * sizeof(T));
    parallel(step_.batch * across_ * chunks, static_cast<std::int64_t>(packed_->bytes()),
             [&](Tasks& tasks) {
               Strips::Evaluator right(right_, constants);
               while (const auto task = tasks.next()) {
                 const Piece terms(*task % chunks, kDotChunk, step_.depth);
                 pack(right, *task / chunks, terms,
                      packed_->data<T>() + packed_offset(*task / chunks, terms));
               }
             });
  }

  class Worker {
   public:
    Worker(const MatmulKernel& kernel, const Frame& frame)
        : kernel_(kernel),
          step_(kernel.step_),
          left_(kernel.left_, frame),
          right_(kernel.right_, frame),
          store_(kernel.store_, frame),
          source_(kernel.in_place_
                      ? reinterpret_cast<const T*>(frame.address(step_.left.nodes[0].value))
                      : nullptr),
          copied_left_(kernel.in_place_ ? 0 : kTileRows * kDotChunk * sizeof(T)),
          packed_right_(kernel.packed_
                            ? 0
                            : kernel.block_columns_ * std::min(step_.depth, kDotChunk) * sizeof(T)),
          sums_(kernel.block_rows_ * kernel.block_columns_ * sizeof(T)),
          row_starts_(kernel.block_rows_) {
      std::iota(offsets_.begin(), offsets_.end(), 0);
    }

    void multiply(std::int64_t panel, Piece rows, std::byte* result) {
      const Piece columns = kernel_.columns_of(panel);
      const std::int64_t stride = kernel_.block_columns_;
      const std::int64_t first_row = panel / kernel_.across_ * step_.rows + rows.begin;
      if (kernel_.in_place_)
        kernel_.in_place_->rows.positions(first_row, std::span(row_starts_).first(rows.count));
      for (std::int64_t chunk = 0; chunk * kDotChunk < step_.depth; ++chunk) {
        const Piece terms(chunk, kDotChunk, step_.depth);
        const T* right = right_chunk(panel, terms);
        if (kernel_.in_place_)
          kernel_.in_place_->columns.positions(terms.begin, std::span(offsets_).first(terms.count));
        DenseTile<T> tile{.offsets = offsets_.data(),
                          .depth = terms.count,
                          .sums_stride = stride,
                          .first = chunk == 0};
        for (std::int64_t row = 0; row < rows.count; row += kTileRows) {
          for (int i = 0; i < kTileRows; ++i) {
            // Rows past the end repeat the last, and their sums are never stored.
            tile.left[i] =
                row + i < rows.count ? left_row(first_row, row + i, terms) : tile.left[i - 1];
          }
          for (std::int64_t column = 0; column < columns.count; column += kernel_.tile_columns_) {
            tile.right = right + column * terms.count;
            tile.sums = sums_.data<T>() + row * stride + column;
            kernel_.loops_.dense_tile(
                tile, static_cast<int>(kernel_.tile_columns_ / kernel_.loops_.lanes));
          }
        }
      }
      // Rows that fill the block lie side by side, and are stored in one go.
      const std::int64_t together = stride == step_.columns ? rows.count : 1;
      for (std::int64_t row = 0; row < rows.count; row += together) {
        const std::int64_t begin = (first_row + row) * step_.columns + columns.begin;
        store_.write(begin, together * columns.count, result + begin * kernel_.store_.size(),
                     sums_.data<T>() + row * stride);
      }
    }

   private:
    const T* right_chunk(std::int64_t panel, Piece terms) {
      if (kernel_.packed_)
        return kernel_.packed_->template data<T>() + kernel_.packed_offset(panel, terms);
      kernel_.pack(right_, panel, terms, packed_right_.data<T>());
      return packed_right_.data<T>();
    }

    const T* left_row(std::int64_t first_row, std::int64_t row, Piece terms) {
      if (kernel_.in_place_) return source_ + row_starts_[row];
      T* copy = copied_left_.data<T>() + row % kTileRows * kDotChunk;
      left_.write((first_row + row) * step_.depth + terms.begin, terms.count, copy);
      return copy;
    }

    const MatmulKernel& kernel_;
    const MatmulStep& step_;
    Strips::Evaluator left_, right_, store_;
    const T* source_;
    HostBuffer copied_left_, packed_right_, sums_;
    std::vector<std::int64_t> row_starts_;
    std::array<std::int64_t, kDotChunk> offsets_;
  };

  const MatmulStep& step_;
  ProductLoops<T> loops_;
  std::int64_t tile_columns_, block_columns_;
  /// The panels of one matrix.
  std::int64_t across_;
  std::int64_t block_rows_ = 0;
  std::optional<SplitAccess> in_place_;
  Strips left_, right_, store_;
  std::optional<HostBuffer> packed_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const MatmulStep& step, const Context& context) {
  return dispatch_product(step.left.dtype(), [&]<class T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<MatmulKernel<T>>(step, context);
  });
}

}  // namespace topos::detail::cpu
