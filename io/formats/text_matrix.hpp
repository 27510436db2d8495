#pragma once

// What the readers of text formats share.

#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "io/formats/lines.hpp"
#include "topos/io.hpp"

namespace topos::io {

/// The longest side that a SparseTensor can have.
inline constexpr std::int64_t kLongestSide = std::numeric_limits<std::int32_t>::max();

using TextValues = std::variant<std::vector<float>, std::vector<double>, std::vector<std::int32_t>,
                                std::vector<std::int64_t>>;

/// A matrix as compressed rows, each in ascending column order.
struct TextMatrix {
  std::string file;
  std::int64_t width = 0;
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> columns;
  TextValues values;

  std::int64_t height() const { return static_cast<std::int64_t>(offsets.size()) - 1; }
  /// Adds empty rows and columns at the end, up to this size.
  void extend(std::int64_t new_height, std::int64_t new_width);
};

SparseTensor to_sparse(TextMatrix matrix);
/// Repeated entries are added in their stored order.
Tensor to_dense(const TextMatrix& matrix);

/// Gathers a file's entries in the order that it lists them. Indices start at 0.
class Entries {
 public:
  /// `lines` must outlive this. Throws InputError for a dtype that text is not read as.
  Entries(const Lines& lines, DType dtype);

  void reserve(std::int64_t count);
  /// Adds an entry whose value is a field of the current line.
  void add(std::int64_t row, std::int64_t column, int field);
  void add_one(std::int64_t row, std::int64_t column);
  /// Adds the last entry's image across the diagonal.
  void mirror_last(bool negate);

  /// Orders the entries by row, then by column. Equal positions keep the order of the file.
  TextMatrix compress(std::int64_t height, std::int64_t width) const;

 private:
  void add_position(std::int64_t row, std::int64_t column);

  const Lines& lines_;
  std::vector<std::int32_t> rows_;
  std::vector<std::int32_t> columns_;
  TextValues values_;
};

TextMatrix read_matrix_market(const std::filesystem::path& path, const TextOptions& options);
TextMatrix read_tsv(const std::filesystem::path& path, const TextOptions& options);

}  // namespace topos::io
