#pragma once

// From a dtype known at run time to code written for a C++ type.

#include <algorithm>

#include "kernels/math/types.hpp"
#include "topos/dtype.hpp"

namespace topos::detail {

/// Calls `visitor` with a zero of the type that stores `dtype`.
template <class Visitor>
constexpr decltype(auto) dispatch(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    // NOLINTNEXTLINE(bugprone-branch-clone): the branches differ in their types.
    case DType::boolean:
      return visitor(bool{});
    case DType::i8:
      return visitor(math::i8{});
    case DType::u8:
      return visitor(math::u8{});
    case DType::i32:
      return visitor(math::i32{});
    case DType::u32:
      return visitor(math::u32{});
    case DType::i64:
      return visitor(math::i64{});
    case DType::u64:
      return visitor(math::u64{});
    case DType::f16:
      return visitor(math::f16{});
    case DType::bf16:
      return visitor(math::bf16{});
    case DType::f32:
      return visitor(math::f32{});
    case DType::f64:
      break;
  }
  return visitor(math::f64{});
}

static_assert(std::ranges::all_of(kDTypes, [](const DTypeTraits& row) {
  return &traits_of(row.dtype) == &row &&
         dispatch(row.dtype, [](auto zero) { return sizeof(zero); }) == row.bytes;
}));

/// For the dtypes that products are summed in. Integers wrap, so the signed ones are computed as
/// unsigned.
template <class Visitor>
decltype(auto) dispatch_accumulator(DType dtype, Visitor&& visitor) {
  if (dtype == DType::f32) return visitor(math::f32{});
  if (dtype == DType::f64) return visitor(math::f64{});
  return size_of(dtype) == 4 ? visitor(math::u32{}) : visitor(math::u64{});
}

/// For code that only moves elements: calls `visitor` with an unsigned integer of `bytes`.
template <class Visitor>
decltype(auto) dispatch_width(std::size_t bytes, Visitor&& visitor) {
  if (bytes == 1) return visitor(math::u8{});
  if (bytes == 2) return visitor(math::u16{});
  return bytes == 4 ? visitor(math::u32{}) : visitor(math::u64{});
}

}  // namespace topos::detail
