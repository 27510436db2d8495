#pragma once

// What the readers of matrices share.

#include <cstdint>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "io/formats/lines.hpp"
#include "topos/files.hpp"

namespace topos::io {

/// The longest side that a SparseTensor can have.
inline constexpr std::int64_t kLongestSide = std::numeric_limits<std::int32_t>::max();

using MatrixValues = std::variant<std::vector<float>, std::vector<double>,
                                  std::vector<std::int32_t>, std::vector<std::int64_t>>;

/// A matrix as compressed rows, each in ascending column order.
struct FileMatrix {
  std::string file;
  std::int64_t width = 0;
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> columns;
  MatrixValues values;
  /// False if the size is only that of the highest indices, so that it may grow.
  bool size_stated = true;

  std::int64_t height() const { return static_cast<std::int64_t>(offsets.size()) - 1; }
  /// Adds empty rows and columns at the end, up to this size.
  void extend(std::int64_t new_height, std::int64_t new_width);
};

SparseTensor to_sparse(FileMatrix matrix);
/// Repeated entries are added in their stored order.
Tensor to_dense(const FileMatrix& matrix);

/// The elements of `array` in `dtype`, as TextOptions has it. One that does not fit is an error.
MatrixValues values_of(const std::string& file, const Tensor& array, std::optional<DType> dtype);

/// Throws InputError unless a matrix can have this size, and the options allow it. `where` starts
/// the message.
void check_size(std::string_view where, std::int64_t height, std::int64_t width,
                const TextOptions& options);

/// Gathers a file's entries in the order that it lists them. Indices start at 0.
class Entries {
 public:
  /// Throws InputError for a dtype that a matrix is not read as.
  Entries(std::string file, DType dtype);

  void reserve(std::int64_t count);
  /// Adds an entry whose value is a field of the current line.
  void add(std::int64_t row, std::int64_t column, const Lines& lines, int field);
  /// `values` have this matrix's dtype.
  void add(std::int64_t row, std::int64_t column, const MatrixValues& values, std::int64_t index);
  void add_one(std::int64_t row, std::int64_t column);
  /// Takes the last entry back if it is +0.
  void drop_zero();
  /// Adds the last entry's image across the diagonal.
  void mirror_last(const Lines& lines, bool negate);

  /// Orders the entries by row, then by column. Equal positions keep the order of the file.
  FileMatrix compress(std::int64_t height, std::int64_t width) const;

 private:
  void add_position(std::int64_t row, std::int64_t column);

  std::string file_;
  std::vector<std::int32_t> rows_;
  std::vector<std::int32_t> columns_;
  MatrixValues values_;
};

DType dtype_of(const MatrixValues& values);

/// The elements of a dense matrix that are not +0.
FileMatrix nonzeros_of(const std::string& file, const Tensor& array, const TextOptions& options);

FileMatrix read_matrix_market(Lines& lines, const TextOptions& options);

}  // namespace topos::io
