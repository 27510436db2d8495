// The Sparse DNN Graph Challenge's format: a row, a column and a value a line, from 1, no header.

#include <algorithm>

#include "io/formats/text_matrix.hpp"

namespace topos::io {

TextMatrix read_tsv(const std::filesystem::path& path, const TextOptions& options) {
  Lines lines(path);
  Entries entries(lines, options.dtype);
  std::int64_t height = 0;
  std::int64_t width = 0;
  while (lines.next()) {
    lines.expect_fields(3, "a row, a column and a value");
    const std::int64_t row = lines.whole(0, "a row", 1, options.rows.value_or(kLongestSide));
    const std::int64_t column =
        lines.whole(1, "a column", 1, options.columns.value_or(kLongestSide));
    entries.add(row - 1, column - 1, 2);
    height = std::max(height, row);
    width = std::max(width, column);
  }
  // With no header to vouch for it, an empty file is more likely a failed copy than a zero matrix.
  if (height == 0) lines.fail("expected a row, a column and a value, found no entries");
  return entries.compress(options.rows.value_or(height), options.columns.value_or(width));
}

}  // namespace topos::io
