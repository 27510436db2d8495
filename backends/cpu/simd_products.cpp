// The inner loops of the dense and the general sparse product. A lane is a column or a record, so
// each lane runs the reference's own chain of multiply-adds.

#include "backends/cpu/product_loops.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_products.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/dense-inl.hpp"
#include "backends/cpu/sampled-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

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

/// Goes on with one record's chain over some entries.
template <class T>
HWY_INLINE T chain_of_one(const SparseRows<T>& rows, std::int64_t begin, std::int64_t end, T sum) {
  for (std::int64_t entry = begin; entry < end; ++entry)
    sum = math::fma(rows.values[entry], rows.dense[rows.columns[entry]], sum);
  return sum;
}

/// A chain is bound by its latency, so this many run side by side.
constexpr int kChains = 4;

/// The first `terms` terms of the chains that start at those entries.
template <class T>
HWY_INLINE std::array<T, kChains> chains_of_one(const SparseRows<T>& rows,
                                                const std::int64_t* starts, std::int64_t terms) {
  std::array<T, kChains> sums{};
  for (std::int64_t k = 0; k < terms; ++k) {
    TOPOS_UNROLL
    for (int c = 0; c < kChains; ++c)
      sums[c] = chain_of_one(rows, starts[c] + k, starts[c] + k + 1, sums[c]);
  }
  return sums;
}

/// A long row runs its chunks side by side.
template <class T>
T whole_row_of_one(const SparseRows<T>& rows, std::int64_t first, std::int64_t end) {
  T total = chain_of_one(rows, first, std::min(end, first + kDotChunk), T{});
  std::int64_t k = first + kDotChunk;
  for (; end - k >= kChains * kDotChunk; k += kChains * kDotChunk) {
    std::int64_t starts[kChains];
    for (int c = 0; c < kChains; ++c) starts[c] = k + c * kDotChunk;
    for (const T chunk : chains_of_one(rows, starts, kDotChunk)) total += chunk;
  }
  for (; k < end; k += kDotChunk) total += chain_of_one(rows, k, std::min(end, k + kDotChunk), T{});
  return total;
}

/// Neighbouring rows run side by side as far as the shortest goes. The processor overlaps very
/// short ones by itself.
template <class T>
void sparse_rows_of_one(const SparseRows<T>& given) {
  constexpr std::int64_t kLeastTogether = 4;
  const SparseRows<T> rows = given;
  const auto whole_rows = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    for (std::int64_t row = begin; row < end; ++row)
      rows.out[row] = whole_row_of_one(given, rows.offsets[row], rows.offsets[row + 1]);
  };
  std::int64_t row = 0;
  for (; row + kChains <= rows.rows; row += kChains) {
    const std::int64_t* starts = rows.offsets + row;
    std::int64_t shortest = kDotChunk, longest = 0;
    TOPOS_UNROLL
    for (int c = 0; c < kChains; ++c) {
      shortest = std::min(shortest, starts[c + 1] - starts[c]);
      longest = std::max(longest, starts[c + 1] - starts[c]);
    }
    if (HWY_UNLIKELY(longest > kDotChunk)) {
      whole_rows(row, row + kChains);
      continue;
    }
    const std::int64_t together = shortest < kLeastTogether ? 0 : shortest;
    const std::array<T, kChains> sums = chains_of_one(rows, starts, together);
    TOPOS_UNROLL
    for (int c = 0; c < kChains; ++c)
      rows.out[row + c] = chain_of_one(rows, starts[c] + together, starts[c + 1], sums[c]);
  }
  whole_rows(row, rows.rows);
}

/// How many entries ahead each is fetched. The right rows lie anywhere in L2, and the left ones
/// come from beyond it. Those fetches crowd out the processor's own of the list of entries.
constexpr std::int64_t kRightAhead = 8, kLeftAhead = 40, kListAhead = 96;
/// Once a right row's first lines have been asked for, the processor fetches the rest by itself.
constexpr std::size_t kRightBytesAhead = 256;

template <class T, int kEntries = std::max(kLanes<Tag<T>> / 4, 1)>
void sampled_entries(SampledEntries<T> some) {
  const auto fetched = std::min<std::int64_t>(some.depth, kRightBytesAhead / sizeof(T));
  for (; some.count >= kEntries; some.count -= kEntries, some.entries += kEntries) {
    const auto ahead = [&](std::int64_t entries) {
      return some.entries + std::min(some.count - kEntries, entries);
    };
    __builtin_prefetch(ahead(kListAhead));
    const SampledEntry* later = ahead(kRightAhead);
    const T* later_left = some.left + ahead(kLeftAhead)->row * some.depth;
    const T* left[kEntries];
    const T* right[kEntries];
    TOPOS_UNROLL
    for (int e = 0; e < kEntries; ++e) {
      left[e] = some.left + some.entries[e].row * some.depth;
      right[e] = some.right + some.entries[e].column * some.depth;
      const T* later_right = some.right + later[e].column * some.depth;
      for (std::int64_t i = 0; i < fetched; i += kSampledChains)
        __builtin_prefetch(later_right + i);
    }
    const auto right_of = [&](int e) { return right[e]; };
    const auto out = [&](int e) { return some.out + some.entries[e].position; };
    const auto look_ahead = [&](std::int64_t first) {
      __builtin_prefetch(later_left + first, 0, 2);
    };
    // Entries of one row load it once.
    if (kEntries > 1 && std::ranges::count(left, left[0]) == kEntries) {
      sampled_dots<T, kEntries>(
          some.depth, [&](int) { return left[0]; }, right_of, out, look_ahead);
    } else {
      sampled_dots<T, kEntries>(
          some.depth, [&](int e) { return left[e]; }, right_of, out, look_ahead);
    }
  }
  if constexpr (kEntries > 1) sampled_entries<T, 1>(some);
}

template <class T>
constexpr ProductLoops<T> loops_for() {
  ProductLoops<T> loops{.lanes = kLanes<Tag<T>>,
                        .most_tile_vectors = kTileVectors,
                        .dense_tile = dense_tile<T, kTileRows>,
                        .double_tile = dense_tile<T, 2 * kTileRows>,
                        .pack_row = pack_row<T>,
                        .sparse_rows = sparse_rows<T>,
                        .sparse_rows_of_one = sparse_rows_of_one<T>,
                        .sampled_entries = sampled_entries<T>};
  if constexpr (math::Floating<T>) {
    loops.find_live_terms = find_live_terms<T>;
    loops.live_tile = live_tile<T>;
  }
  return loops;
}

constexpr AllProductLoops kAllLoops{loops_for<float>(), loops_for<double>(),
                                    loops_for<std::uint32_t>(), loops_for<std::uint64_t>()};

}  // namespace
}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::AllProductLoops topos::detail::cpu::product_loops(Target target) {
  return *TOPOS_FOR_TARGET(target, kAllLoops);
}
#endif
