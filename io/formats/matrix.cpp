#include "io/formats/matrix.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <span>
#include <utility>

#include "core/tensor/dispatch.hpp"
#include "core/tensor/state.hpp"
#include "io/formats/limits.hpp"
#include "kernels/math/arithmetic.hpp"
#include "kernels/math/cast.hpp"

namespace topos::io {

namespace {

/// Compressed rows and their transpose cost memory for every row and column, empty or not. Past
/// this length a side must be backed by entries, so that a tiny file cannot claim gigabytes.
constexpr std::int64_t kLongestUnbackedSide = std::int64_t{1} << 26;
constexpr std::int64_t kMostLinesAnEntry = 16;

MatrixValues no_values(DType dtype, const std::string& file) {
  switch (dtype) {
    case DType::f32:
      return std::vector<float>{};
    case DType::f64:
      return std::vector<double>{};
    case DType::i32:
      return std::vector<std::int32_t>{};
    case DType::i64:
      return std::vector<std::int64_t>{};
    default:
      detail::fail("{}: a matrix is read as f32, f64, i32 or i64, not as {}", file, dtype);
  }
}

template <class T>
Tensor scattered(const FileMatrix& matrix, const std::vector<T>& values) {
  const Shape shape{matrix.height(), matrix.width};
  check_tensor_bytes(matrix.file, kDTypeOf<T>, shape);
  auto buffer = std::make_shared<detail::HostBuffer>(shape.elements() * sizeof(T));
  T* const elements = buffer->template data<T>();
  for (std::int64_t row = 0; row < matrix.height(); ++row) {
    T* const line = elements + row * matrix.width;
    std::fill_n(line, matrix.width, T{0});
    std::int32_t previous = -1;
    for (std::int64_t entry = matrix.offsets[row]; entry < matrix.offsets[row + 1]; ++entry) {
      // The first value is copied, since adding it to +0 would lose the sign of -0.
      const std::int32_t column = matrix.columns[entry];
      line[column] = column == previous ? math::add(line[column], values[entry]) : values[entry];
      previous = column;
    }
  }
  return detail::host_tensor(kDTypeOf<T>, shape, std::move(buffer));
}

template <class T>
std::vector<T> gathered(const std::vector<T>& source, const std::vector<std::int64_t>& order) {
  std::vector<T> result(order.size());
  std::ranges::transform(order, result.begin(), [&](std::int64_t at) { return source[at]; });
  return result;
}

DType narrowest_holding(DType dtype) {
  if (is_floating(dtype)) return dtype == DType::f64 ? DType::f64 : DType::f32;
  return dtype == DType::i32 || size_of(dtype) == 1 ? DType::i32 : DType::i64;
}

/// A floating `T` may round `value`, but not to an infinity.
template <class T, class Wide>
bool can_hold(Wide value) {
  if constexpr (std::floating_point<T>) {
    return !std::isinf(static_cast<T>(value)) || std::isinf(value);
  } else if constexpr (std::floating_point<Wide>) {
    constexpr Wide kLowest = std::numeric_limits<T>::lowest();
    return value >= kLowest && value < -kLowest && value == std::trunc(value);
  } else {
    return std::in_range<T>(value);
  }
}

/// `Wide` holds every value of the array's dtype.
template <class Wide>
void convert_into(MatrixValues& values, const std::string& file, const Tensor& array) {
  const auto buffer = detail::host_buffer(array);
  std::vector<Wide> wide(array.shape().elements());
  detail::dispatch(array.dtype(), [&]<class From>(From) {
    std::transform(buffer->data<From>(), buffer->data<From>() + wide.size(), wide.begin(),
                   [](From element) { return math::cast<Wide>(element); });
  });
  std::visit(
      [&]<class T>(std::vector<T>& into) {
        into.reserve(wide.size());
        for (const Wide value : wide) {
          if (!can_hold<T>(value))
            detail::fail("{}: {} cannot hold element {}, {}", file, kDTypeOf<T>, into.size(),
                         value);
          into.push_back(static_cast<T>(value));
        }
      },
      values);
}

}  // namespace

MatrixValues values_of(const std::string& file, const Tensor& array, std::optional<DType> dtype) {
  MatrixValues values = no_values(dtype.value_or(narrowest_holding(array.dtype())), file);
  if (is_floating(array.dtype())) {
    convert_into<double>(values, file, array);
  } else if (array.dtype() == DType::u64) {
    convert_into<std::uint64_t>(values, file, array);
  } else {
    convert_into<std::int64_t>(values, file, array);
  }
  return values;
}

DType dtype_of(const MatrixValues& values) {
  return std::visit([]<class T>(const std::vector<T>& /*held*/) { return kDTypeOf<T>; }, values);
}

void check_size(std::string_view where, std::int64_t height, std::int64_t width,
                const TextOptions& options) {
  if (std::max(height, width) > kLongestSide)
    detail::fail("{}: expected sides up to {}, found {} x {}", where, kLongestSide, height, width);
  if (options.rows.value_or(height) != height)
    detail::fail("{}: expected {} rows, found {}", where, *options.rows, height);
  if (options.columns.value_or(width) != width)
    detail::fail("{}: expected {} columns, found {}", where, *options.columns, width);
}

FileMatrix nonzeros_of(const std::string& file, const Tensor& array, const TextOptions& options) {
  if (array.rank() != 2)
    detail::fail("{}: expected a matrix, found {}{}", file, array.dtype(), array.shape());
  const std::int64_t height = array.shape()[0], width = array.shape()[1];
  check_size(file, height, width, options);
  const MatrixValues values = values_of(file, array, options.dtype);
  Entries entries(file, dtype_of(values));
  for (std::int64_t index = 0; index < height * width; ++index) {
    entries.add(index / width, index % width, values, index);
    entries.drop_zero();
  }
  return entries.compress(height, width);
}

void FileMatrix::extend(std::int64_t new_height, std::int64_t new_width) {
  offsets.resize(new_height + 1, offsets.back());
  width = new_width;
}

SparseTensor to_sparse(FileMatrix matrix) {
  const Shape shape{matrix.height(), matrix.width};
  return std::visit(
      [&](const auto& values) {
        return csr(std::move(matrix.offsets), std::move(matrix.columns), values, shape);
      },
      matrix.values);
}

Tensor to_dense(const FileMatrix& matrix) {
  try {
    return std::visit([&](const auto& values) { return scattered(matrix, values); }, matrix.values);
  } catch (const DeviceError& error) {
    detail::fail<DeviceError>("{}: no room for a dense {} x {} matrix: {}", matrix.file,
                              matrix.height(), matrix.width, error.what());
  }
}

Entries::Entries(std::string file, DType dtype)
    : file_(std::move(file)), values_(no_values(dtype, file_)) {}

void Entries::reserve(std::int64_t count) {
  rows_.reserve(count);
  columns_.reserve(count);
  std::visit([count](auto& values) { values.reserve(count); }, values_);
}

void Entries::add_position(std::int64_t row, std::int64_t column) {
  rows_.push_back(static_cast<std::int32_t>(row));
  columns_.push_back(static_cast<std::int32_t>(column));
}

void Entries::add(std::int64_t row, std::int64_t column, const Lines& lines, int field) {
  add_position(row, column);
  std::visit([&]<class T>(std::vector<T>& values) { values.push_back(lines.number<T>(field)); },
             values_);
}

void Entries::add(std::int64_t row, std::int64_t column, const MatrixValues& values,
                  std::int64_t index) {
  add_position(row, column);
  std::visit([&]<class Held>(Held& held) { held.push_back(std::get<Held>(values)[index]); },
             values_);
}

void Entries::drop_zero() {
  std::visit(
      [&](auto& values) {
        if (values.back() != 0 || std::signbit(values.back())) return;
        values.pop_back();
        rows_.pop_back();
        columns_.pop_back();
      },
      values_);
}

void Entries::add_one(std::int64_t row, std::int64_t column) {
  add_position(row, column);
  std::visit([](auto& values) { values.push_back(1); }, values_);
}

void Entries::mirror_last(const Lines& lines, bool negate) {
  add_position(columns_.back(), rows_.back());
  std::visit(
      [&]<class T>(std::vector<T>& values) {
        const T value = values.back();
        if (negate && std::integral<T> && value == std::numeric_limits<T>::lowest()) {
          lines.fail("{} cannot hold the negative of {}", kDTypeOf<T>, value);
        }
        values.push_back(negate ? -value : value);
      },
      values_);
}

FileMatrix Entries::compress(std::int64_t height, std::int64_t width) const {
  const auto count = std::ssize(rows_);
  const std::int64_t longest = std::max(kLongestUnbackedSide, kMostLinesAnEntry * count);
  if (std::max(height, width) > longest) {
    detail::fail("{}: the size is {} x {}, but a matrix of {} entries may have sides up to {}",
                 file_, height, width, count, longest);
  }

  std::vector<std::int64_t> offsets(height + 1);
  for (const std::int32_t row : rows_) ++offsets[row];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  // Filling each row from its end keeps the file's order, and leaves each offset at its start.
  std::vector<std::int64_t> order(count);
  for (std::int64_t entry = count - 1; entry >= 0; --entry) order[--offsets[rows_[entry]]] = entry;

  const auto by_column = [this](std::int64_t left, std::int64_t right) {
    return std::pair{columns_[left], left} < std::pair{columns_[right], right};
  };
  for (std::int64_t row = 0; row < height; ++row) {
    const std::span line(order.begin() + offsets[row], order.begin() + offsets[row + 1]);
    if (!std::ranges::is_sorted(line, by_column)) std::ranges::sort(line, by_column);
  }

  MatrixValues values = std::visit(
      [&](const auto& listed) { return MatrixValues(gathered(listed, order)); }, values_);
  return {file_, width, std::move(offsets), gathered(columns_, order), std::move(values)};
}

}  // namespace topos::io
