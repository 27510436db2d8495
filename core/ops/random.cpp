#include "topos/random.hpp"

#include <cmath>
#include <numbers>

#include "core/ops/elementwise.hpp"
#include "core/ops/support.hpp"
#include "core/tensor/dispatch.hpp"

namespace topos::random {

using namespace detail;

namespace {

Tensor hashed(const Tensor& key, const Tensor& counters) {
  if (key.dtype() != DType::u64 || key.rank() != 0)
    fail("random: the key is {}; expected u64[]", form_of(key));
  return threefry_bits(broadcast_to(key, counters.shape()), counters);
}

int significand_bits(DType dtype) {
  return dispatch(dtype, []<class T>(T) {
    if constexpr (math::Floating<T> || math::Half<T>) {
      return math::Format<T>::kFractionBits + 1;
    } else {
      return 0;
    }
  });
}

}  // namespace

Tensor key(std::uint64_t seed) { return scalar(seed); }

std::vector<Tensor> split(const Tensor& key, std::int64_t count) {
  // No element's position has the top bit, so no key repeats a value of `bits`.
  constexpr std::uint64_t kFirstCounter = std::uint64_t{1} << 63;
  // Each key is a tensor, and an equation, of its own.
  constexpr std::int64_t kMostKeys = std::int64_t{1} << 20;
  if (count < 0 || count > kMostKeys) {
    fail("random::split: the count is {}; expected 0 to {}. For more keys, map over random::bits",
         count, kMostKeys);
  }
  return as_one_operation_of_many({"random::split", key, count}, [&] {
    return tabulate(count, [&](std::size_t i) { return hashed(key, scalar(kFirstCounter + i)); });
  });
}

Tensor bits(const Tensor& key, const Shape& shape) {
  return as_one_operation({"random::bits", key, shape}, [&] {
    return reshape(hashed(key, iota(shape.elements(), DType::u64)), shape);
  });
}

Tensor uniform(const Tensor& key, const Shape& shape, DType dtype) {
  kFloats.check("random::uniform", dtype);
  const int precision = significand_bits(dtype);
  return as_one_operation({"random::uniform", key, shape, dtype}, [&] {
    return cast(right_shift(bits(key, shape), 64 - precision), dtype) * std::ldexp(1.0, -precision);
  });
}

// The Box-Muller transform.
Tensor normal(const Tensor& key, const Shape& shape, DType dtype) {
  kFloats.check("random::normal", dtype);
  return as_one_operation({"random::normal", key, shape, dtype}, [&] {
    const std::vector<Tensor> keys = split(key);
    const Tensor radius = sqrt(-2 * log(1 - uniform(keys[0], shape, compute_dtype(dtype))));
    const Tensor angle = 2 * std::numbers::pi * uniform(keys[1], shape, compute_dtype(dtype));
    return cast(radius * cos(angle), dtype);
  });
}

}  // namespace topos::random
