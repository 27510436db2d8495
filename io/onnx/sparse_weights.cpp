#include "io/onnx/sparse_weights.hpp"

#include <algorithm>
#include <limits>

#include "core/tensor/locks.hpp"

namespace topos::io::onnx {

namespace {

/// A matrix is mostly zeros if it has at least this many elements for each one that is not zero.
constexpr std::int64_t kElementsPerEntry = 4;

template <class T>
std::optional<SparseTensor> compress(const Tensor& matrix, bool transposed) {
  const std::vector<T> dense = matrix.to_vector<T>();
  const std::int64_t entries = std::ssize(dense) - std::ranges::count(dense, T{0});
  if (entries * kElementsPerEntry > std::ssize(dense)) return std::nullopt;

  const std::int64_t height = matrix.shape()[transposed ? 1 : 0];
  const std::int64_t width = matrix.shape()[transposed ? 0 : 1];
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  std::vector<T> values;
  for (std::int64_t row = 0; row < height; ++row) {
    for (std::int32_t column = 0; column < width; ++column) {
      const T value = dense[transposed ? column * height + row : row * width + column];
      if (value == 0) continue;
      columns.push_back(column);
      values.push_back(value);
    }
    offsets.push_back(std::ssize(values));
  }
  return csr<T>(std::move(offsets), std::move(columns), values, {height, width});
}

}  // namespace

std::optional<SparseTensor> SparseWeights::find(const std::string& name, bool transposed) const {
  const auto initializer = initializers_.find(name);
  if (initializer == initializers_.end()) return std::nullopt;
  const Tensor& matrix = initializer->second;
  if (matrix.rank() != 2 || matrix.shape().elements() == 0 ||
      std::ranges::max(matrix.shape()) > std::numeric_limits<std::int32_t>::max()) {
    return std::nullopt;
  }

  const detail::Lock lock(mutex_);
  if (const auto known = made_.find({name, transposed}); known != made_.end()) return known->second;
  std::optional<SparseTensor> sparse;
  if (matrix.dtype() == DType::f32) sparse = compress<float>(matrix, transposed);
  if (matrix.dtype() == DType::f64) sparse = compress<double>(matrix, transposed);
  return made_[{name, transposed}] = sparse;
}

}  // namespace topos::io::onnx
