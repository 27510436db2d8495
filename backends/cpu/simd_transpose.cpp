// Transposition by squares that are a vector wide. Each is transposed in registers, so both sides
// are touched in whole vectors, and rows may lie any distance apart.

#include <utility>

#include "backends/cpu/cache.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/transpose.hpp"
#include "core/tensor/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_transpose.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

/// Swaps the two corners off the diagonal in every square of 2 * kStep, and then in their quarters.
template <int kStep, class Vector, int... kLane>
HWY_INLINE void swap_corners(Vector* rows, std::integer_sequence<int, kLane...> lanes) {
  constexpr int kSide = sizeof...(kLane);
  TOPOS_UNROLL
  for (int row = 0; row < kSide; ++row) {
    if ((row & kStep) != 0) continue;
    const Vector upper = rows[row];
    const Vector lower = rows[row + kStep];
    rows[row] =
        __builtin_shufflevector(upper, lower, (kLane & kStep ? kSide + kLane - kStep : kLane)...);
    rows[row + kStep] =
        __builtin_shufflevector(upper, lower, (kLane & kStep ? kSide + kLane : kLane + kStep)...);
  }
  if constexpr (kStep > 1) swap_corners<kStep / 2>(rows, lanes);
}

/// The last square of each side overlaps the one before it.
template <class Word, int kSide, bool kStreams = false>
void transpose(const Transposition& given) {
  const Transposition job = given;  // A copy, which the stores cannot alias.
  if constexpr (kSide > 1) {
    constexpr int kNarrower = kSide * sizeof(Word) > 16 ? kSide / 2 : 1;
    if (std::min(job.rows, job.columns) < kSide) return transpose<Word, kNarrower>(given);
  }
  if constexpr (!kStreams && kSide * sizeof(Word) == kCacheLineBytes) {
    if (job.streams && job.rows % kSide == 0 && job.to_stride % kSide == 0 &&
        reinterpret_cast<std::uintptr_t>(job.to) % kCacheLineBytes == 0) {
      transpose<Word, kSide, true>(given);
      return hwy::FlushStream();
    }
  }
  // NOLINTNEXTLINE(modernize-use-using): an alias loses the attribute.
  typedef Word Vector __attribute__((vector_size(kSide * sizeof(Word))));
  for (std::int64_t next_column = 0; next_column < job.columns; next_column += kSide) {
    const std::int64_t column = std::min(next_column, job.columns - kSide);
    Word* to[kSide];
    for (int i = 0; i < kSide; ++i) {
      to[i] = static_cast<Word*>(job.to) +
              (job.places != nullptr ? job.places[column + i] : column + i) * job.to_stride;
    }
    for (std::int64_t next_row = 0; next_row < job.rows; next_row += kSide) {
      const std::int64_t row = std::min(next_row, job.rows - kSide);
      const Word* from = static_cast<const Word*>(job.from) + column;
      Vector square[kSide];
      TOPOS_UNROLL
      for (int i = 0; i < kSide; ++i) {
        const std::int64_t source = job.sources != nullptr ? job.sources[row + i] : row + i;
        __builtin_memcpy(&square[i], from + source * job.from_stride, sizeof(Vector));
      }
      if constexpr (kSide > 1)
        swap_corners<kSide / 2>(square, std::make_integer_sequence<int, kSide>{});
      TOPOS_UNROLL
      for (int i = 0; i < kSide; ++i) {
        if constexpr (kStreams) {
          const Tag<Word> tag;
          hn::Stream(hn::LoadU(tag, reinterpret_cast<const Word*>(&square[i])), tag, to[i] + row);
        } else {
          __builtin_memcpy(to[i] + row, &square[i], sizeof(Vector));
        }
      }
    }
  }
}

}  // namespace

Transposer get_transposer(std::size_t size) {
  return dispatch_width(size, []<class Word>(Word) -> Transposer {
    constexpr int kBytes = std::max(kLanes<Tag<std::uint8_t>>, 16);
    return transpose < Word, sizeof(Word) < 4 ? 1 : kBytes / sizeof(Word) > ;
  });
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::Transposer topos::detail::cpu::transposer(Target target, std::size_t size) {
  return TOPOS_FOR_TARGET(target, get_transposer)(size);
}
#endif
