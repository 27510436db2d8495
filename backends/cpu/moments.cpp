// Means and variances from one reading. A task takes tiles of up to kReduceBlock rows, whose trees
// run in vectors. What is left after that is a thousandth of the work, and is merged one by one.

#include "backends/cpu/moments.hpp"

#include "backends/cpu/halving.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/strips.hpp"
#include "backends/cpu/transpose.hpp"
#include "core/tensor/order.hpp"
#include "kernels/math/moments.hpp"

namespace topos::detail::cpu {
namespace {

template <class T>
class MomentsKernel final : public Kernel {
 public:
  MomentsKernel(const MomentsStep& step, Target target)
      : step_(step),
        tree_(std::get<MomentsTree<T>>(moments_trees(target))),
        transpose_(transposer(target, sizeof(T))),
        load_(step.load, target, step.outer * step.length * step.inner),
        blocks_(divide_up(step.length, kReduceBlock)),
        rows_(std::min(step.length, kReduceBlock)),
        is_transposed_(step.inner == 1 && pays_to_transpose(step.outer, step.length)),
        width_(is_transposed_ ? std::min(step.outer, lines_to_transpose(rows_))
                              : std::min(step.inner, std::max(kLeastWidth, kTile / rows_))) {}

  void run(const Frame& frame, std::byte* result) const override {
    const std::int64_t lines = step_.outer * step_.inner;
    HostBuffer parts(blocks_ > 1 ? lines * blocks_ * sizeof(Part) : 0);
    const auto finish = [&](std::int64_t line, const Part& whole) {
      reinterpret_cast<T*>(result)[line] = whole.mean;
      reinterpret_cast<T*>(result)[lines + line] = whole.variance(step_.stays_shrunk);
    };
    const std::int64_t tiles = is_transposed_
                                   ? divide_up(step_.outer, width_)
                                   : step_.outer * blocks_ * divide_up(step_.inner, width_);
    const std::int64_t together = divide_up(kTask, rows_ * width_);
    parallel(divide_up(tiles, together), lines * step_.length * (load_.cost() + kMergeCost),
             [&](Tasks& tasks) {
               Strips::Evaluator load(load_, frame);
               HostBuffer leaves(rows_ * width_ * sizeof(T));
               HostBuffer means(leaves.bytes());
               HostBuffer squares(leaves.bytes());
               while (const auto task = tasks.next()) {
                 const Piece some(*task, together, tiles);
                 for (std::int64_t index = some.begin; index < some.end(); ++index) {
                   const Tile tile = read_tile(load, index, leaves.data<T>(), means.data<T>());
                   tree_(tile.leaves, tile.rows, tile.width, means.data<T>(), squares.data<T>(),
                         tile.next);
                   for (std::int64_t i = 0; i < tile.width; ++i) {
                     const Part part{static_cast<T>(tile.rows), means.data<T>()[i],
                                     squares.data<T>()[i]};
                     if (blocks_ == 1) {
                       finish(tile.first_line + i, part);
                     } else {
                       parts.data<Part>()[(tile.first_line + i) * blocks_ + tile.block] = part;
                     }
                   }
                 }
               }
             });
    if (blocks_ == 1) return;
    parallel_for(lines, lines * blocks_ * kScalarMergeCost, [&](std::int64_t line) {
      finish(line, merged(std::span(parts.data<Part>() + line * blocks_, blocks_)));
    });
  }

  std::string remark() const override { return "tiles, merged in halves"; }

 private:
  using Part = math::Moments<T>;

  /// In elements. A tile fits L1 unless that would shorten its rows to less than four cache lines.
  static constexpr std::int64_t kTile = 4096, kLeastWidth = 256 / sizeof(T), kTask = 65536;
  /// How far past its end a tile fetches, in elements: a short one is done before memory answers.
  static constexpr std::int64_t kAhead = 2048;
  static constexpr std::int64_t kMergeCost = 4, kScalarMergeCost = 100;

  /// One block of each of `width` neighbouring lines.
  struct Tile {
    const T* leaves;
    std::int64_t rows, width, first_line, block;
    Lookahead next;
  };

  Tile read_tile(Strips::Evaluator& load, std::int64_t index, T* leaves, T* spare) const {
    if (is_transposed_) {
      const Piece lines(index, width_, step_.outer);
      const auto* read =
          static_cast<const T*>(load.read(lines.begin * rows_, lines.count * rows_, spare));
      load.prefetch(lines.end() * rows_, lines.count * rows_);
      transpose_({lines.count, rows_, read, rows_, leaves, lines.count});
      return {leaves, rows_, lines.count, lines.begin, 0};
    }
    const std::int64_t across = divided(step_.inner + width_ - 1, width_).quotient;
    const auto [above, strip] = divided(index, across);
    const auto [outer, block] = divided(above, blocks_);
    const Piece rows(block, kReduceBlock, step_.length);
    const Piece columns(strip, width_, step_.inner);
    const std::int64_t begin = (outer * step_.length + rows.begin) * step_.inner + columns.begin;
    Tile tile{leaves, rows.count, columns.count, outer * step_.inner + columns.begin, block};
    if (across == 1) {
      tile.leaves = static_cast<const T*>(load.read(begin, rows.count * step_.inner, leaves));
      tile.next = load.lookahead(begin + rows.count * step_.inner + kAhead, rows_ * width_);
    } else {
      for (std::int64_t row = 0; row < rows.count; ++row)
        load.write(begin + row * step_.inner, columns.count, leaves + row * columns.count);
    }
    return tile;
  }

  /// Ordinary squares underflow when they are shrunk, which some processors do slowly.
  static Part merged(const Part& a, const Part& b) {
    const Part plain = math::merge_in_range(a, b);
    return math::is_in_range(a, b, plain) ? plain : math::merge(a, b);
  }

  /// Overwrites `parts`.
  static Part merged(std::span<Part> parts) {
    while (parts.size() > 1) {
      const std::int64_t blocks = divide_up(std::ssize(parts), kReduceBlock);
      for (std::int64_t block = 0; block < blocks; ++block) {
        const Piece some(block, kReduceBlock, std::ssize(parts));
        for (std::int64_t left = some.count; left > 1; left = half_of(left)) {
          for (std::int64_t i = some.begin, j = i + half_of(left); j < some.begin + left; ++i, ++j)
            parts[i] = merged(parts[i], parts[j]);
        }
        parts[block] = parts[some.begin];
      }
      parts = parts.first(blocks);
    }
    return parts[0];
  }

  const MomentsStep& step_;
  MomentsTree<T> tree_;
  Transposer transpose_;
  Strips load_;
  std::int64_t blocks_, rows_;
  bool is_transposed_;
  std::int64_t width_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const MomentsStep& step, const Context& context) {
  if (step.load.dtype() == DType::f32)
    return std::make_unique<MomentsKernel<float>>(step, context.target);
  return std::make_unique<MomentsKernel<double>>(step, context.target);
}

}  // namespace topos::detail::cpu
