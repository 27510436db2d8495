#include "tests/support/data.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/tensor/state.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

/// An uncommitted copy of `values` in `dtype`.
Tensor converted(const std::vector<double>& values, const Shape& shape, DType dtype) {
  return from_bytes(cast(tensor<double>(values, shape).to("reference"), dtype).to_bytes(), dtype,
                    shape);
}

}  // namespace

std::int64_t Random::integer(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
}

Tensor Random::tensor(const Shape& shape, DType dtype) {
  if (is_floating(dtype)) {
    std::vector<double> values(shape.elements());
    for (double& value : values)
      value = static_cast<double>(static_cast<std::int64_t>(engine_())) * 0x1p-63;
    return converted(values, shape, dtype);
  }
  std::vector<std::byte> bytes(shape.elements() * size_of(dtype));
  for (std::byte& byte : bytes)
    byte = static_cast<std::byte>(engine_() % (dtype == DType::boolean ? 2 : 256));
  return from_bytes(bytes, dtype, shape);
}

Tensor Random::any_bits(std::int64_t count, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<std::byte> bytes =
      tensor({count * static_cast<std::int64_t>(size_of(dtype))}, DType::u8).to_bytes();
  std::ranges::copy(
      converted({0, -0.0, kInfinity, -kInfinity, 1, -1, 2, 0.5}, {8}, dtype).to_bytes(),
      bytes.begin());
  return from_bytes(bytes, dtype, {count});
}

SparseTensor Random::sparse(const Shape& shape,
                            const std::function<std::int64_t(std::int64_t)>& length, DType dtype) {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    for (std::int64_t left = length(row); left > 0; --left) {
      columns.push_back(static_cast<std::int32_t>(integer(0, shape[1] - 1)));
    }
    offsets.push_back(std::ssize(columns));
  }
  return csr(offsets, columns, tensor({offsets.back()}, dtype), shape);
}

SparseTensor Random::sparse(const Shape& shape, std::int64_t length, DType dtype) {
  return sparse(shape, [=](std::int64_t) { return length; }, dtype);
}

SparseTensor transposed(const SparseTensor& matrix) {
  const detail::Transposed by_columns =
      detail::transposed(*detail::pattern_of(detail::Handles::pattern(matrix)));
  const Tensor values =
      detail::host_tensor(matrix.dtype(), {matrix.entries()},
                          by_columns.reorder(matrix.values().to_bytes().data(), matrix.dtype()));
  return csr(by_columns.pattern->offsets(), by_columns.pattern->columns(), values,
             {matrix.shape()[1], matrix.shape()[0]});
}

std::vector<double> doubles(const Tensor& tensor) {
  return cast(tensor.to("reference"), DType::f64).to_vector<double>();
}

}  // namespace topos::test
