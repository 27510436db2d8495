#pragma once

// The blocks of a dense product. A block takes the depth a chunk at a time, so that a register tile
// runs exactly one chain of the reference's order. The right factor is packed. The left is read in
// place wherever that suits the cache, through a table of offsets: for a convolution that is the
// image itself, or the block's band of it if there is padding. Terms that are zero in all the rows
// of a register tile, as many are after a ReLU, are left out.

#include <array>
#include <optional>

#include "backends/cpu/band.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/product_loops.hpp"
#include "backends/cpu/transpose.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {

/// For float, double and the two unsigned integers.
template <class T>
class Product {
 public:
  /// The step outlives this. Its epilogue is left to the caller.
  Product(const MatmulStep& step, const Context& context);

  /// A panel is one block of columns of one matrix of the batch.
  std::int64_t panels() const { return step_.batch * across_; }
  std::int64_t matrix_of(std::int64_t panel) const { return panel / across_; }
  Piece columns_of(std::int64_t panel) const { return {panel % across_, stride_, step_.columns}; }
  /// How far apart the rows of a block's sums lie.
  std::int64_t stride() const { return stride_; }
  std::int64_t chunks() const { return divide_up(step_.depth, kDotChunk); }
  /// Whether each block packs the right factor again, so that blocks had better be tall.
  bool repacks() const { return packing_ == Packing::each_block; }
  /// Whether a chunk costs no more alone than as part of the whole depth.
  bool parts_by_chunks() const { return reading_ != Left::in_bands; }
  std::string remark() const;

  /// The whole right factor, packed. It has no values if blocks do that.
  struct Packed {
    HostBufferRef values;
    /// Whether terms may be left out where the left factor is zero, which takes finite values.
    bool lets_skip = false;
  };
  Packed packed(const Frame& frame) const;

  /// One thread's buffers.
  class Worker {
   public:
    Worker(const Product& product, const Frame& frame, const Packed& packed);

    /// Adds up some chunks for some rows of a panel. Whole register tiles of `sums` are written.
    void multiply(std::int64_t panel, Piece rows, Piece chunks, T* sums);

   private:
    const T* right_chunk(std::int64_t panel, Piece terms);
    /// Copies a chunk of the left factor with its rows side by side, and moves `offsets_` there.
    const T* transpose_left(std::int64_t terms);
    /// Whether it pays to take only `live_`.
    bool finds_zeros(const DenseTile<T>& tile);

    const Product& product_;
    const MatmulStep& step_;
    const Frame& frame_;
    const Packed& packed_;
    Strips::Evaluator left_, right_;
    std::optional<Bands::Reader> bands_;
    const T* source_ = nullptr;
    std::optional<HostBuffer> left_room_;
    HostBuffer right_room_;
    std::vector<std::int64_t> starts_;
    std::array<std::int64_t, kDotChunk> offsets_;
    LiveTerms live_;
    /// Each search that finds few zeros makes the next wait longer, so dense data pay little.
    int misses_ = 0, tiles_to_wait_ = 0;
  };

 private:
  enum class Packing : std::uint8_t { once, each_call, each_block };
  enum class Left : std::uint8_t {
    in_place,
    in_bands,
    in_chunk_bands,
    /// A register tile's rows at a time.
    copied,
    /// Its rows lie side by side and its terms far apart, so a chunk is copied term by term.
    transposed,
  };

  void pack(const Frame& frame, Strips::Evaluator& right, std::int64_t panel, Piece terms,
            T* out) const;
  /// Whether a search for zeros can read the left factor in groups, and repay its cost.
  bool can_skip() const;
  Packed pack_all(const Frame& frame) const;
  std::int64_t packed_offset(std::int64_t panel, Piece terms) const {
    return (panel * step_.depth + terms.begin) * stride_;
  }

  const MatmulStep& step_;
  ProductLoops<T> loops_;
  std::int64_t tile_columns_, stride_, across_;
  Strips left_, right_;
  /// Set if the right factor is packed by transposing it.
  std::optional<std::int64_t> column_stride_;
  Transposer transpose_;
  Left reading_ = Left::copied;
  SplitAccess places_;
  std::optional<Bands> bands_;
  Packing packing_ = Packing::each_block;
  Packed constant_;
};

}  // namespace topos::detail::cpu
