#include "backends/emulator/routines.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/gpu/driver/plugin.hpp"

namespace topos::plugin {
namespace {

void check_pattern(const abi::SpmmShape& shape) {
  if (shape.offsets[0] != 0 || shape.offsets[shape.rows] != shape.entries ||
      !std::is_sorted(shape.offsets, shape.offsets + shape.rows + 1)) {
    fail("spmm: the offsets do not rise from 0 to {}", shape.entries);
  }
  std::vector<std::int32_t> last_row(shape.inner, -1);
  for (std::int32_t row = 0; row < shape.rows; ++row) {
    for (std::int32_t entry = shape.offsets[row]; entry < shape.offsets[row + 1]; ++entry) {
      const std::int32_t column = shape.columns[entry];
      if (column < 0 || column >= shape.inner || last_row[column] == row) {
        fail("spmm: row {} has column {}, expected distinct columns below {}", row, column,
             shape.inner);
      }
      last_row[column] = row;
    }
  }
}

template <class T>
void multiply_as(const abi::SpmmShape& shape, const abi::SpmmOperands& operands) {
  const auto* values = static_cast<const T*>(operands.values);
  const auto* dense = static_cast<const T*>(operands.dense);
  auto* result = static_cast<T*>(operands.result);
  const auto position = [&](std::int64_t row, std::int64_t column, std::int64_t rows) {
    return shape.order == abi::Order::row_major ? row * shape.width + column : column * rows + row;
  };
  for (std::int32_t row = 0; row < shape.rows; ++row) {
    for (std::int32_t column = 0; column < shape.width; ++column) {
      T sum = 0;
      for (std::int32_t entry = shape.offsets[row + 1] - 1; entry >= shape.offsets[row]; --entry) {
        sum += values[entry] * dense[position(shape.columns[entry], column, shape.inner)];
      }
      result[position(row, column, shape.rows)] = sum;
    }
  }
}

}  // namespace

void multiply(const abi::SpmmShape& shape, const abi::SpmmOperands& operands) {
  check_pattern(shape);
  if (shape.scalar == abi::Scalar::f32) {
    multiply_as<float>(shape, operands);
  } else {
    multiply_as<double>(shape, operands);
  }
}

void sort_keys(const abi::KeySort& sort) {
  std::vector<std::int64_t> next(sort.key_count + std::size_t{1});
  for (std::int64_t position = 0; position < sort.count; ++position) {
    const std::int32_t key = sort.keys[position];
    if (key < 0 || key >= sort.key_count) {
      fail("sort_by_key: key {} is {}, expected 0 to {}", position, key, sort.key_count - 1);
    }
    ++next[key + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::ranges::copy(next, sort.offsets);
  for (std::int64_t position = 0; position < sort.count; ++position) {
    sort.permutation[next[sort.keys[position]]++] = position;
  }
}

}  // namespace topos::plugin
