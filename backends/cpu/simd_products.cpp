// The inner loops of the dense and the general sparse product. A lane is a column or a record, so
// each lane runs the reference's own chain of multiply-adds.

#include <span>

#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_products.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

// The tile's sums fill three quarters of the registers.
constexpr int kTileVectors = kRegisters / 8;

template <class T, int kVectors = kTileVectors>
void dense_tile(const DenseTile<T>& tile, int vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return dense_tile<T, kVectors - 1>(tile, vectors);
  }
  using Row = Sums<Tag<T>, kVectors>;
  Row sums[kTileRows];
  const T* right = tile.right;
  for (const std::int64_t offset : std::span(tile.offsets, tile.depth)) {
    const Row terms(right);
    right += kVectors * kLanes<Tag<T>>;
    TOPOS_UNROLL
    for (int row = 0; row < kTileRows; ++row) sums[row].accumulate(tile.left[row][offset], terms);
  }
  TOPOS_UNROLL
  for (int row = 0; row < kTileRows; ++row) {
    T* out = tile.sums + row * tile.sums_stride;
    if (!tile.first) sums[row].add(Row(out));
    sums[row].store(out);
  }
}

template <class T>
void pack_row(const T* row, std::int64_t columns, std::int64_t width, T* out, std::int64_t pitch) {
  const Tag<T> tag;
  for (; columns > 0; columns -= width, row += width, out += pitch) {
    for (std::int64_t i = 0; i < width; i += kLanes<Tag<T>>) {
      // A vector that starts inside the row ends within the slack of its HostBuffer.
      hn::StoreU(i < columns ? hn::IfThenElseZero(hn::FirstN(tag, std::min(columns, width) - i),
                                                  hn::LoadU(tag, row + i))
                             : hn::Zero(tag),
                 tag, out + i);
    }
  }
}

template <class T, int kVectors = kMostVectors>
void sparse_rows(const SparseRows<T>& given, int vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return sparse_rows<T, kVectors - 1>(given, vectors);
  }
  const SparseRows<T> rows = given;  // A copy, which the stores cannot alias.
  for (std::int64_t row = 0; row < rows.rows; ++row) {
    const std::int64_t first = rows.offsets[row];
    sparse_dot<Sums<Tag<T>, kVectors>>(rows.columns + first, rows.values + first,
                                       rows.offsets[row + 1] - first, rows.dense, rows.dense_stride)
        .store(rows.out + row * rows.out_stride);
  }
}

/// Bound by the latency of each chain. The processor overlaps short rows by itself; a long row runs
/// several of its chunks side by side.
template <class T>
void sparse_rows_of_one(const SparseRows<T>& given) {
  constexpr int kChunks = 4;
  const SparseRows<T> rows = given;
  for (std::int64_t row = 0; row < rows.rows; ++row) {
    const std::int64_t first = rows.offsets[row];
    const std::int64_t end = rows.offsets[row + 1];
    T total{};
    std::int64_t k = first;
    for (; end - k >= kChunks * kDotChunk; k += kChunks * kDotChunk) {
      T chunks[kChunks]{};
      for (std::int64_t i = k; i < k + kDotChunk; ++i) {
        TOPOS_UNROLL
        for (int c = 0; c < kChunks; ++c) {
          const std::int64_t entry = i + c * kDotChunk;
          chunks[c] = math::fma(rows.values[entry],
                                rows.dense[rows.columns[entry] * rows.dense_stride], chunks[c]);
        }
      }
      for (int c = 0; c < kChunks; ++c)
        total = k == first && c == 0 ? chunks[c] : total + chunks[c];
    }
    for (; k < end; k += kDotChunk) {
      T chunk{};
      for (std::int64_t entry = k; entry < std::min(end, k + kDotChunk); ++entry) {
        chunk = math::fma(rows.values[entry], rows.dense[rows.columns[entry] * rows.dense_stride],
                          chunk);
      }
      total = k == first ? chunk : total + chunk;
    }
    rows.out[row * rows.out_stride] = total;
  }
}

/// Adds the upper half of a vector to the lower, until one lane is left.
template <class D>
HWY_INLINE hn::TFromD<D> fold_lanes(D /*tag*/, hn::Vec<D> lanes) {
  if constexpr (kLanes<D> == 1) {
    return hn::GetLane(lanes);
#if HWY_TARGET != HWY_SCALAR
  } else {
    const hn::Half<D> half;
    return fold_lanes(half, hn::Add(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
#endif
  }
}

/// Here a lane is one of the reference's chains. Several entries run together, to share the loads
/// of their row and to hide the chains' latency.
template <class T, int kEntries = std::max(kLanes<Tag<T>> / 4, 1)>
void sampled_row(SampledRow<T> row) {
  constexpr Tag<T> kTag;
  constexpr int kWidth = kLanes<Tag<T>>;
  constexpr int kVectors = kSampledChains / kWidth;
  for (; row.entries >= kEntries;
       row.entries -= kEntries, row.columns += kEntries, row.out += kEntries) {
    Sums<Tag<T>, kVectors> sums[kEntries];
    const T* right[kEntries];
    TOPOS_UNROLL
    for (int e = 0; e < kEntries; ++e) right[e] = row.right + row.columns[e] * row.depth;
    std::int64_t first = 0;
    for (; first + kSampledChains <= row.depth; first += kSampledChains) {
      TOPOS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto left = hn::LoadU(kTag, row.left + first + v * kWidth);
        TOPOS_UNROLL
        for (int e = 0; e < kEntries; ++e) {
          sums[e].vectors[v] = multiply_add(
              kTag, left, hn::LoadU(kTag, right[e] + first + v * kWidth), sums[e].vectors[v]);
        }
      }
    }
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (first == row.depth) break;
      // A vector that starts no later than the row's end stays within its buffer's slack.
      const std::int64_t start = std::min<std::int64_t>(first + v * kWidth, row.depth);
      const auto inside = hn::FirstN(kTag, row.depth - start);
      const auto left = hn::IfThenElseZero(inside, hn::LoadU(kTag, row.left + start));
      TOPOS_UNROLL
      for (int e = 0; e < kEntries; ++e) {
        const auto terms = hn::IfThenElseZero(inside, hn::LoadU(kTag, right[e] + start));
        sums[e].vectors[v] = multiply_add(kTag, left, terms, sums[e].vectors[v]);
      }
    }
    TOPOS_UNROLL
    for (int e = 0; e < kEntries; ++e) {
      auto& chains = sums[e].vectors;
      for (int half = kVectors / 2; half > 0; half /= 2) {
        for (int v = 0; v < half; ++v) chains[v] = hn::Add(chains[v], chains[v + half]);
      }
      row.out[e] = fold_lanes(kTag, chains[0]);
    }
  }
  if constexpr (kEntries > 1) sampled_row<T, 1>(row);
}

template <class T>
constexpr ProductLoops<T> kLoops{kLanes<Tag<T>>, kTileVectors,          dense_tile<T>, pack_row<T>,
                                 sparse_rows<T>, sparse_rows_of_one<T>, sampled_row<T>};

}  // namespace

void get_product_loops(AllProductLoops& loops) {
  loops = {kLoops<float>, kLoops<double>, kLoops<std::uint32_t>, kLoops<std::uint64_t>};
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::AllProductLoops topos::detail::cpu::product_loops(Target target) {
  AllProductLoops loops;
  TOPOS_FOR_TARGET(target, get_product_loops)(loops);
  return loops;
}
#endif
