#pragma once

// Seeded inputs, and checks on results.

#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "topos/error.hpp"
#include "topos/sparse.hpp"
#include "topos/tensor.hpp"

namespace topos::test {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// From `low` to `high`, both included.
  std::int64_t integer(std::int64_t low, std::int64_t high);

  /// Floating values from -1 to 1 with full significands; integers over their whole range.
  Tensor tensor(const Shape& shape, DType dtype = DType::f32);

  /// Every bit pattern alike, so NaNs, subnormals and huge values too, after both zeros, both
  /// infinities and the extreme integers.
  Tensor any_bits(std::int64_t count, DType dtype);

  /// Row r has `length(r)` entries, in random columns that are unsorted and may repeat.
  SparseTensor sparse(const Shape& shape, const std::function<std::int64_t(std::int64_t)>& length,
                      DType dtype = DType::f32);
  SparseTensor sparse(const Shape& shape, std::int64_t length, DType dtype = DType::f32);

 private:
  std::mt19937_64 engine_;
};

/// The transposed matrix, with each column's entries in their stored order.
SparseTensor transposed(const SparseTensor& matrix);

/// The elements in f64, converted on the reference.
std::vector<double> doubles(const Tensor& tensor);

/// The message of the `Exception` that `action` throws, or a note that it threw none.
template <class Exception = InputError, class Action>
std::string thrown(Action action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline const std::vector<DType> kAllDTypes{DType::boolean, DType::i8,  DType::u8,  DType::i32,
                                           DType::u32,     DType::i64, DType::u64, DType::f16,
                                           DType::bf16,    DType::f32, DType::f64};

}  // namespace topos::test
