#pragma once

// Text that has a row of a dense matrix on each line.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "io/formats/headings.hpp"
#include "io/formats/matrix.hpp"

namespace topos::io {

/// What stands above the data of a TSV or CSV file, and how its first line is divided.
struct Outline {
  std::vector<Heading> headings;
  Lines::Mark data;
  char divider = 0;
  std::int64_t width = 0;
  /// Whether that line has quotes around its first field, which has no comma, and around no later
  /// number.
  bool quotes_first_field = false;

  /// The last line above the data that is no comment.
  const Heading* heading_above() const;
  /// Whether `heading` is `count` cells that are divided as the data is, and so is no title.
  bool has_cells(const Heading* heading, std::int64_t count) const;
  /// Whether the first field of each line is its row's label, and no value.
  bool has_labels() const;
};

/// Whether each of `numbers` is greater than the one before.
bool rises(std::span<const std::string_view> numbers);
/// Whether `names` are whole numbers that rise, as years and wavelengths do.
bool rises_in_whole_numbers(std::span<const std::string_view> names);
/// Whether `names` are an empty cell and then numbers, as the columns of a pivot table are named.
bool is_numbered_after_corner(std::span<const std::string_view> names);
/// Whether `names` count from `expected`, as pandas by default names columns from 0.
bool counts_from(std::int64_t expected, std::span<const std::string_view> names);

FileMatrix read_table(Lines& lines, const Outline& outline, const TextOptions& options);

}  // namespace topos::io
