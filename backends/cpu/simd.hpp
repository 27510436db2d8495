#pragma once

// The inner loops, which are compiled once for each instruction set. All else is compiled once.

#include <cstdint>
#include <string_view>
#include <tuple>

#include "backends/cpu/loop.hpp"

namespace topos::detail {
struct Access;
}  // namespace topos::detail

namespace topos::detail::cpu {

/// The most vectors of records that a sparse kernel carries at once.
inline constexpr int kMostVectors = 4;

/// The rows of a dense product's register tile.
inline constexpr int kTileRows = 6;

/// One register tile of a dense product, over at most kDotChunk terms.
template <class T>
struct DenseTile {
  /// Term k of row r is `left[r][offsets[k]]`.
  std::array<const T*, kTileRows> left;
  const std::int64_t* offsets;
  /// For each term, the tile's vectors of columns.
  const T* right;
  std::int64_t depth;
  T* sums;
  std::int64_t sums_stride;
  /// Whether this is the first chunk, which is stored; later ones are added.
  bool first;
};

/// Some rows of a sparse matrix times a panel of records.
template <class T>
struct SparseRows {
  /// `rows + 1` of them.
  const std::int64_t* offsets;
  std::int64_t rows;
  const std::int32_t* columns;
  const T* values;
  /// Input i's records start at `dense + i * dense_stride`. Whole vectors are read.
  const T* dense;
  std::int64_t dense_stride;
  /// Whole vectors are written.
  T* out;
  std::int64_t out_stride;
};

/// Some entries of one row of a sampled product. Both factors lie in HostBuffers.
template <class T>
struct SampledRow {
  /// The row's own terms.
  const T* left;
  /// [columns, depth].
  const T* right;
  std::int64_t depth;
  const std::int32_t* columns;
  std::int64_t entries;
  T* out;
};

template <class T>
struct ProductLoops {
  int lanes;
  int most_tile_vectors;
  void (*dense_tile)(const DenseTile<T>& tile, int vectors);
  /// Cuts a row of the right factor into tiles of `width`, `pitch` apart, and ends the last with
  /// zeros.
  void (*pack_row)(const T* row, std::int64_t columns, std::int64_t width, T* out,
                   std::int64_t pitch);
  /// For 1 to kMostVectors vectors of records.
  void (*sparse_rows)(const SparseRows<T>& rows, int vectors);
  /// For one record, with no vectors.
  void (*sparse_rows_of_one)(const SparseRows<T>& rows);
  void (*sampled_row)(SampledRow<T> row);
};

/// Outputs of one chain layer that have the same number of terms, in bundles that are summed
/// together.
template <class T>
struct Run {
  enum class Kind : std::uint8_t {
    /// `bundle_size` outputs that read the same inputs: one source for each term.
    shared,
    /// `bundle_size` outputs, with a source and a weight each for each term.
    interleaved,
    /// One output, which may have more than kDotChunk terms, and more inputs than 16 bits count.
    single,
  };

  Kind kind;
  std::int64_t bundles, terms;
  /// How far apart a tile's features lie.
  std::int64_t stride;
  const std::uint16_t* bundle_sources;
  const std::int32_t* single_sources;
  const T* weights;
  /// One of each for each output.
  const std::int32_t* targets;
  const T* biases;
  /// A sum plus its bias is `low` if it is at most that, and then `high` if it is at least that.
  T low, high;
};

/// A tile holds each feature's records side by side, features `stride` apart.
template <class T>
struct ChainLoops {
  int lanes, most_vectors;
  int bundle_size;
  void (*run)(const Run<T>& run, const T* in, T* out, int vectors);
  /// Bit r is set if record r has a feature that is not a zero.
  std::uint64_t (*alive)(const T* tile, std::int64_t stride, std::int64_t features, int vectors);
  /// Writes the records of `chosen` side by side at `out`, and may write a vector beyond them.
  void (*pack)(const T* tile, std::int64_t stride, std::int64_t features, std::uint64_t chosen,
               T* out, std::int64_t out_stride);
};

/// Copies the elements that `access` reads at `count` indices from `begin` to `out`, and gives
/// `out`. If they already lie side by side, gives their address instead.
using ViewReader = const void* (*)(const void* source, const Access& access, std::int64_t begin,
                                   std::int64_t count, void* out);

using AllProductLoops = std::tuple<ProductLoops<float>, ProductLoops<double>,
                                   ProductLoops<std::uint32_t>, ProductLoops<std::uint64_t>>;
using AllChainLoops = std::tuple<ChainLoops<float>, ChainLoops<double>>;
using LoopFinder = Loop (*)(std::string_view primitive, DType operand, DType result);

enum class Target : std::uint8_t { baseline, avx2, avx512 };

std::string_view name_of(Target target);

/// The one that `TOPOS_CPU_TARGET` names, else the best that the processor has.
Target chosen_target();

LoopFinder loop_finder(Target target);
/// For elements of `size` bytes.
ViewReader view_reader(Target target, std::size_t size);
AllProductLoops product_loops(Target target);
AllChainLoops chain_loops(Target target, std::int64_t records);

}  // namespace topos::detail::cpu
