// Register tiles of dot products. Highway compiles this header once for each target.

#if defined(TOPOS_BACKENDS_CPU_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TOPOS_BACKENDS_CPU_SUMS_INL
#undef TOPOS_BACKENDS_CPU_SUMS_INL
#else
#define TOPOS_BACKENDS_CPU_SUMS_INL
#endif

#include <algorithm>
#include <cstdint>

#include <hwy/highway.h>

#include "core/tensor/order.hpp"
#include "kernels/math/arithmetic.hpp"

/// Before a loop over a register tile, whose indices must all become constants.
#define TOPOS_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int kLanes = hn::MaxLanes(Tag<T>{});
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || !HWY_ARCH_X86 ? 32 : 16;

/// a * b + c with one rounding. Highway's own rounds twice where the processor has no such
/// instruction, and does not take every integer.
template <class T>
HWY_INLINE Vector<T> multiply_add(Vector<T> a, Vector<T> b, Vector<T> c) {
  if constexpr (math::Floating<T> && HWY_NATIVE_FMA) {
    return hn::MulAdd(a, b, c);
  } else {
    T x[kLanes<T>], y[kLanes<T>], z[kLanes<T>];
    hn::StoreU(a, Tag<T>{}, x);
    hn::StoreU(b, Tag<T>{}, y);
    hn::StoreU(c, Tag<T>{}, z);
    for (int i = 0; i < kLanes<T>; ++i) z[i] = math::fma(x[i], y[i], z[i]);
    return hn::LoadU(Tag<T>{}, z);
  }
}

/// The running sums of one output for `kVectors` vectors of records or columns, from +0.
template <class T, int kVectors>
struct Sums {
  Vector<T> vectors[kVectors];

  HWY_INLINE Sums() {
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v) vectors[v] = hn::Zero(Tag<T>{});
  }

  HWY_INLINE explicit Sums(const T* elements) {
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v) vectors[v] = hn::LoadU(Tag<T>{}, elements + v * kLanes<T>);
  }

  HWY_INLINE void accumulate(T weight, const Sums& terms) {
    const Vector<T> factor = hn::Set(Tag<T>{}, weight);
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v)
      vectors[v] = multiply_add<T>(factor, terms.vectors[v], vectors[v]);
  }

  HWY_INLINE void add(const Sums& other) {
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v) vectors[v] = hn::Add(vectors[v], other.vectors[v]);
  }

  HWY_INLINE void store(T* elements) const {
    TOPOS_UNROLL
    for (int v = 0; v < kVectors; ++v) hn::StoreU(vectors[v], Tag<T>{}, elements + v * kLanes<T>);
  }
};

/// A whole sparse dot product, of any length: term k is `weights[k]` times the records at
/// `dense + sources[k] * stride`.
template <class T, int kVectors, class Source>
HWY_INLINE Sums<T, kVectors> sparse_dot(const Source* sources, const T* weights, std::int64_t terms,
                                        const T* dense, std::int64_t stride) {
  using Row = Sums<T, kVectors>;
  Row total;
  std::int64_t k = 0;
  for (; k < std::min(terms, kDotChunk); ++k)
    total.accumulate(weights[k], Row(dense + sources[k] * stride));
  while (k < terms) {
    Row chunk;
    for (const std::int64_t end = std::min(terms, k + kDotChunk); k < end; ++k) {
      chunk.accumulate(weights[k], Row(dense + sources[k] * stride));
    }
    total.add(chunk);
  }
  return total;
}

}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
