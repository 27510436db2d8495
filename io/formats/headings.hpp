#pragma once

// The titles, comments and headings above the data of a TSV or CSV file.

#include <cstdint>
#include <string_view>
#include <vector>

#include "io/formats/lines.hpp"

namespace topos::io {

/// A line of words, whose cells may have blanks in them.
struct Cells {
  /// Divides `text` at its tabs, or else its semicolons, its commas or its blanks.
  explicit Cells(std::string_view text);

  /// Without their quotes, and without empty ones at the end.
  std::vector<std::string_view> texts;
  /// 0 for blanks.
  char divider = 0;
};

/// A value that is misspelt or missing counts too, so that its line is refused and not skipped.
bool starts_like_value(std::string_view text);

/// Whether a cell has no digit, and does not stand for a number or a missing one, as "NA" does.
bool is_word(std::string_view text);

struct Heading {
  Cells cells;
  std::int64_t line = 0;
  bool is_comment = false;
};

/// The last few lines above the data, in order. The next of `lines` is then the first of the data.
std::vector<Heading> read_headings(Lines& lines);

/// Which of a line's fields are an entry's parts.
struct EntryFields {
  int row = 0;
  int column = 1;
  int value = 2;
  /// Of all fields. Those that are no part are ignored.
  int count = 3;
  /// What divides a line with such other fields, which may be empty or have blanks.
  char divider = 0;
  /// Whether a heading names the row and the column.
  bool is_named = false;
  /// A heading that hints at another order than the usual one, but does not settle it.
  const Heading* doubtful = nullptr;
};

/// What the headings say of data whose first line has `fields` fields, between `divider`s.
EntryFields entry_fields(const std::vector<Heading>& headings, std::int64_t fields, char divider);

}  // namespace topos::io
