// Text with no header of its own: the Sparse DNN Graph Challenge's list of entries, which has a
// row, a column and a value on each line, counted from 1. It is told apart from a table here.

#include "io/formats/delimited.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "io/formats/file.hpp"
#include "io/formats/table.hpp"

namespace topos::io {

namespace {

constexpr std::string_view kEntry = "a row, a column and a value";
constexpr int kEntryParts = 3;

std::optional<double> whole_number_in(std::string_view text) {
  const std::optional<double> number = number_in_field(text);
  return number && *number >= 0 && *number == std::trunc(*number) ? number : std::nullopt;
}

/// Whether a cell is a name, a date or a range such as "18-24", and no misspelt or missing value.
bool is_text(std::string_view cell) {
  const bool is_date = cell.find_first_not_of("0123456789-/: ") == cell.npos &&
                       cell.find_first_of("-/:", 1) < cell.size() - 1;
  return !cell.empty() && (is_date || !starts_like_value(cell));
}

/// Whether the first of a line's cells is in quotes, and no number after it is.
bool quotes_first_field(std::string_view text, const Cells& cells) {
  const auto is_quoted = [&](std::string_view cell) {
    return cell.data() > text.data() && cell.data()[-1] == '"';
  };
  const auto is_quoted_number = [&](auto cell) { return is_quoted(cell) && number_in_field(cell); };
  return cells.texts.size() > 1 && is_quoted(cells.texts.front()) &&
         cells.texts.front().find(',') == text.npos &&
         std::none_of(cells.texts.begin() + 1, cells.texts.end(), is_quoted_number);
}

bool are_years(std::span<const std::string_view> names) {
  constexpr std::int64_t kFirstYear = 1900, kLastYear = 2100;
  return rises_in_whole_numbers(names) && number_in_field(names.front()) >= kFirstYear &&
         number_in_field(names.back()) <= kLastYear;
}

class DelimitedReader {
 public:
  DelimitedReader(Lines& lines, const TextOptions& options)
      : lines_(lines), options_(options), outline_{.headings = read_headings(lines)} {
    look_at_data();
    add_cell_of_labels();
  }

  FileMatrix read(Format format, Use use) {
    if (format == Format::tsv)
      return read_entries(entry_fields(outline_.headings, lines_.fields(), outline_.divider));
    if (format == Format::csv) {
      take_numbered_heading(use);
      EntryFields fields = entry_fields(outline_.headings, outline_.width, outline_.divider);
      if (!fields.is_named && outline_.has_labels())
        fields = {1, 2, 3, kEntryParts + 1, outline_.divider, false, fields.doubtful};
      if (lists_entries(fields, use)) return read_entries(fields);
    }
    return read_table(lines_, outline_, options_);
  }

 private:
  /// Notes where the data starts, and how its first line is divided.
  void look_at_data() {
    outline_.data = lines_.mark();
    // With no header to vouch for it, an empty file is more likely a failed copy than a zero
    // matrix.
    if (!lines_.next()) lines_.fail("expected numbers, found no entries");
    const std::string_view text = lines_.text();
    const std::size_t comment = text.find_first_of("#%");
    const bool has_comment = comment != text.npos && opens_comment(text.substr(comment));
    const Cells cells(has_comment ? text.substr(0, comment) : text);
    outline_.divider = cells.divider;
    outline_.width = std::max<std::int64_t>(std::ssize(cells.texts), 1);
    outline_.quotes_first_field = quotes_first_field(text, cells);
  }

  /// R's `write.table` quotes each row's label, and leaves the labels out of the heading.
  void add_cell_of_labels() {
    if (!outline_.quotes_first_field || outline_.headings.empty() ||
        options_.columns == outline_.width)
      return;
    Heading& heading = outline_.headings.back();
    std::vector<std::string_view>& names = heading.cells.texts;
    if (!heading.is_comment && outline_.has_cells(&heading, outline_.width - 1))
      names.insert(names.begin(), "");
  }

  /// pandas heads a table with "0,1,2", or with ",0,1,2" if it labels the rows. Other columns are
  /// named by numbers such as years.
  void take_numbered_heading(Use use) {
    const Heading first{Cells(lines_.text()), lines_.line()};
    const std::span names(first.cells.texts);
    if (names.empty() || outline_.has_cells(outline_.heading_above(), outline_.width)) return;
    const Lines::Mark after = lines_.mark();
    if (is_numbered_after_corner(names)) {
      if (!heads_labelled_table(first)) return;
    } else if (counts_from(0, names)) {
      if (!numbers_the_columns(first)) return;
    } else if (!rises_in_whole_numbers(names) || !names_the_columns(first, use)) {
      return;
    }
    outline_.headings.push_back(first);
    lines_.return_to(after);
    look_at_data();
  }

  /// The lines after the one just read.
  struct LaterRows {
    std::int64_t count = 0;
    /// Whether the first counts on from the table's width.
    bool counts_on = false;
    /// How many of their values have a decimal point or an exponent.
    std::int64_t with_points = 0;
    /// Whether each starts with text, or with its position from 0.
    bool are_labelled = true;
    /// Whether each starts with a whole number, and the first with 0.
    bool are_indexed = true;
    /// Whether each starts with two whole numbers, as an entry does.
    bool have_indices = true;
  };

  LaterRows read_later_rows() {
    LaterRows later;
    for (lines_.return_to(lines_.mark(), outline_.divider); lines_.next(); ++later.count) {
      const std::string_view label = lines_.field(0);
      if (later.count == 0)
        later.counts_on = counts_from(outline_.width, Cells(lines_.text()).texts);
      later.are_indexed = later.are_indexed &&
                          (later.count == 0 ? label == "0" : whole_number_in(label).has_value());
      later.are_labelled =
          later.are_labelled && (label == std::to_string(later.count) || is_text(label) ||
                                 quotes_first_field(lines_.text(), Cells(lines_.text())));
      later.have_indices = later.have_indices && lines_.fields() > 1 && whole_number_in(label) &&
                           whole_number_in(lines_.field(1));
      for (int field = 0; field < lines_.fields(); ++field) {
        if (lines_.field(field).find_first_of(".enN") != std::string_view::npos)
          ++later.with_points;
      }
    }
    return later;
  }

  [[noreturn]] void fail_numbered(const Heading& first) const {
    lines_.fail_at(first.line,
                   "the line may number the columns or be a row; if it is a heading, delete it or "
                   "save with header=False, and if not, give the format \"table\"");
  }

  /// Whether the line just read, which counts from 0, is a heading and no row.
  bool numbers_the_columns(const Heading& first) {
    const LaterRows later = read_later_rows();
    if (options_.rows) return later.count == *options_.rows;
    if (later.count == 0 || later.counts_on) return false;
    // Points in every later value suggest a heading, and a line as short as "0,1" suggests a row.
    const bool all_have_points = later.with_points == later.count * outline_.width;
    const bool is_narrow = outline_.width < kEntryParts;
    if (all_have_points == is_narrow) fail_numbered(first);
    return all_have_points;
  }

  /// Whether a line above, be it a comment, has a cell for each column.
  bool has_names_already() const {
    return std::ranges::any_of(outline_.headings, [&](const Heading& heading) {
      return outline_.has_cells(&heading, outline_.width);
    });
  }

  /// Whether the line just read, of whole numbers that rise, is a heading. They are unlike rows
  /// whose values mostly have a point, but in a small table that shows little.
  bool names_the_columns(const Heading& first, Use use) {
    constexpr std::int64_t kFewestTelling = 3;
    const std::span names(first.cells.texts);
    if (names.size() < 2 || has_names_already()) return false;
    const LaterRows later = read_later_rows();
    if (use == Use::sparse && outline_.width == kEntryParts && later.have_indices) return false;
    if (2 * later.with_points <= later.count * outline_.width) return false;
    if (options_.rows) return later.count == *options_.rows;
    if (are_years(names) || std::min(later.count, outline_.width) >= kFewestTelling)
      fail_numbered(first);
    return false;
  }

  /// Numbers after an empty cell are a heading, or else a row that lacks a value.
  bool heads_labelled_table(const Heading& first) {
    // Fewer values of a row often rise by chance.
    constexpr std::size_t kFewestTellingFractions = 4;
    const auto names = std::span(first.cells.texts).subspan(1);
    const bool are_default = counts_from(0, names);
    if (are_default && names.size() > 1) return true;
    const LaterRows later = read_later_rows();
    if (options_.rows) return later.count == *options_.rows;
    // A line above may be a title, or name the columns, as R does without a cell for the labels.
    const bool may_be_named =
        has_names_already() ||
        (names.size() > 1 && outline_.has_cells(outline_.heading_above(), outline_.width - 1));
    const bool are_telling =
        rises(names) &&
        (names.size() >= kFewestTellingFractions ||
         std::ranges::all_of(names, [](auto name) { return whole_number_in(name).has_value(); }));
    const bool heads_years = names.size() > 1 && are_years(names) &&
                             2 * later.with_points > later.count * std::ssize(names);
    if (may_be_named ? heads_years && later.are_labelled
                     : heads_years || (are_telling && later.are_labelled) ||
                           (are_default && later.are_indexed)) {
      return true;
    }
    lines_.fail_at(
        first.line,
        "the line may name the columns after one of labels, or be a row whose first value is "
        "missing; if it is a heading, name the columns with words or give the number of rows");
  }

  bool lists_entries(const EntryFields& fields, Use use) {
    if (!fields.is_named && outline_.width != fields.count) return false;
    if (fields.value >= outline_.width) return use == Use::sparse;
    const bool has_other_width =
        options_.columns && *options_.columns != outline_.width - (outline_.has_labels() ? 1 : 0);
    std::int64_t rows = 0, whole = 0, in_range = 0;
    for (lines_.return_to(outline_.data, fields.divider); lines_.next(); ++rows) {
      if (std::max(fields.row, fields.column) >= lines_.fields()) continue;
      // A table leaves out a column of words, which may give it the width that is asked for.
      if (has_other_width && rows == 0) {
        const auto is_word = [&](int at) {
          return at < lines_.fields() && is_text(lines_.field(at));
        };
        if (fields.is_named && (is_word(fields.row) || is_word(fields.column))) return true;
        if (!fields.is_named && is_word(fields.value)) return false;
      }
      const auto row = whole_number_in(lines_.field(fields.row));
      const auto column = whole_number_in(lines_.field(fields.column));
      if (!row || !column) continue;
      if (has_other_width && rows == 0) return true;
      ++whole;
      in_range += *row >= 1 && *row <= options_.rows.value_or(kLongestSide) && *column >= 1 &&
                  *column <= options_.columns.value_or(kLongestSide);
    }
    // A few bad indices are mistakes in a list of entries, and must not turn it into a table.
    if (2 * whole < rows) return false;
    if (has_other_width || fields.is_named || use == Use::sparse) return true;
    if (options_.rows.value_or(rows) != rows) return true;
    if (in_range < rows) return false;
    detail::fail(
        "{}: its three columns may be {} or a dense table; for the first, head them "
        "\"row,column,value\" or give the format \"tsv\", and for the second, give the format "
        "\"table\"",
        lines_.name(), kEntry);
  }

  void check_entry_fields(const EntryFields& fields, bool is_first) const {
    const std::int64_t needed = std::max({fields.row, fields.column, fields.value}) + 1;
    if (lines_.fields() >= needed && lines_.fields() <= fields.count) return;
    std::string_view advice;
    if (is_first && lines_.fields() == 2)
      advice = "; add the value, or delete the line if it is a size";
    if (is_first && lines_.fields() > fields.count)
      advice = "; if each line is a row of a dense matrix, give the format \"table\"";
    lines_.fail("{}{}", lines_.mismatch(fields.count, kEntry), advice);
  }

  FileMatrix read_entries(const EntryFields& fields) {
    if (const Heading* const heading = fields.doubtful) {
      lines_.fail_at(heading->line,
                     "the heading {} hints at another order than {}; name the fields \"row\", "
                     "\"column\" and \"value\", between tabs or commas",
                     excerpt(fmt::to_string(fmt::join(heading->cells.texts, ", "))), kEntry);
    }
    Entries entries(lines_.name(), options_.dtype.value_or(DType::f32));
    std::int64_t height = 0, width = 0, count = 0;
    std::optional<SizeLine> size;
    for (lines_.return_to(outline_.data, fields.divider); lines_.next(); ++count) {
      check_entry_fields(fields, count == 0);
      const std::int64_t row =
          lines_.index(fields.row, "a row", options_.rows.value_or(kLongestSide));
      const std::int64_t column =
          lines_.index(fields.column, "a column", options_.columns.value_or(kLongestSide));
      entries.add(row, column, lines_, fields.value);
      height = std::max(height, row + 1);
      width = std::max(width, column + 1);
      if (count == 0)
        size = {lines_.line(), height, width, whole_number_in(lines_.field(fields.value))};
    }
    if (count > 1 && size->height == height && size->width == width && size->count == count - 1) {
      lines_.fail_at(size->line,
                     "the line seems to state the size, {} x {}, and the count of {} entries; if "
                     "so, delete it or make the file Matrix Market, and if it is an entry, move "
                     "it down",
                     height, width, count - 1);
    }
    FileMatrix matrix =
        entries.compress(options_.rows.value_or(height), options_.columns.value_or(width));
    matrix.size_stated = options_.rows && options_.columns;
    return matrix;
  }

  /// The first entry, as it would read if it stated the size of the others.
  struct SizeLine {
    std::int64_t line;
    std::int64_t height;
    std::int64_t width;
    std::optional<double> count;
  };

  Lines& lines_;
  const TextOptions& options_;
  Outline outline_;
};

}  // namespace

FileMatrix read_delimited(Lines& lines, Format format, const TextOptions& options, Use use) {
  return DelimitedReader(lines, options).read(format, use);
}

}  // namespace topos::io
