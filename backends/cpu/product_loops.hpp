#pragma once

// The inner loops of the dense, sparse and sampled products, which are compiled once for each
// instruction set.

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "backends/cpu/simd.hpp"
#include "core/tensor/order.hpp"

namespace topos::detail::cpu {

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
  /// Memory that is wanted later, which is fetched bit by bit between the terms.
  const std::byte* ahead;
  std::int64_t bytes_ahead;
};

/// The terms of a tile are tested for zeros in groups of this many, which must lie side by side.
inline constexpr std::int64_t kTermGroup = 8;

/// The terms of a tile in which the left factor has something other than zeros.
struct LiveTerms {
  std::int64_t count;
  std::array<std::uint8_t, kDotChunk + kTermGroup> terms;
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

/// Where one entry of a sampled product lies in its matrix, and among its values.
struct SampledEntry {
  std::int32_t row, column;
  std::int64_t position;
};

/// Some entries of a sampled product. Both factors lie in HostBuffers.
template <class T>
struct SampledEntries {
  /// [rows, depth] and [columns, depth].
  const T* left;
  const T* right;
  std::int64_t depth;
  const SampledEntry* entries;
  std::int64_t count;
  T* out;
};

template <class T>
struct ProductLoops {
  int lanes;
  int most_tile_vectors;
  void (*dense_tile)(const DenseTile<T>& tile, int vectors);
  /// Two tiles at once, of half the most vectors or fewer, whose rows lie side by side from
  /// `left[0]`. It loads the right factor half as often.
  void (*double_tile)(const DenseTile<T>& tile, int vectors);
  /// These two are null for integers. If the right factor is finite, the second has the bits of
  /// `dense_tile`.
  void (*find_live_terms)(const DenseTile<T>& tile, LiveTerms& live);
  void (*live_tile)(const DenseTile<T>& tile, const LiveTerms& live, int vectors);
  /// Splits a row of the right factor into tiles of `width`, `pitch` apart, and ends the last with
  /// zeros.
  void (*pack_row)(const T* row, std::int64_t columns, std::int64_t width, T* out,
                   std::int64_t pitch);
  /// For 1 to kMostVectors vectors of records.
  void (*sparse_rows)(const SparseRows<T>& rows, int vectors);
  /// For one record, with no vectors. `dense_stride` and `out_stride` are 1.
  void (*sparse_rows_of_one)(const SparseRows<T>& rows);
  void (*sampled_entries)(SampledEntries<T> some);
};

using AllProductLoops = std::tuple<ProductLoops<float>, ProductLoops<double>,
                                   ProductLoops<std::uint32_t>, ProductLoops<std::uint64_t>>;
AllProductLoops product_loops(Target target);

}  // namespace topos::detail::cpu
