// Text with no header of its own: the Sparse DNN Graph Challenge's list of entries, which has a
// row, a column and a value on each line, counted from 1; or a table, which has a row on each line.

#include "io/formats/delimited.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "io/formats/file.hpp"
#include "io/formats/headings.hpp"

namespace topos::io {

namespace {

constexpr std::string_view kEntry = "a row, a column and a value";
constexpr int kEntryParts = 3;

std::optional<double> whole_number_in(std::string_view text) {
  const std::optional<double> number = number_in_field(text);
  return number && *number >= 0 && *number == std::trunc(*number) ? number : std::nullopt;
}

/// Whether `names` count from `expected`, as pandas by default names columns from 0.
bool counts_from(std::int64_t expected, std::span<const std::string_view> names) {
  return std::ranges::all_of(names, [&](auto name) { return name == std::to_string(expected++); });
}

class DelimitedReader {
 public:
  DelimitedReader(Lines& lines, const TextOptions& options)
      : lines_(lines),
        options_(options),
        entries_(lines.name(), options.dtype.value_or(DType::f32)),
        headings_(read_headings(lines)) {
    // With no header to vouch for it, an empty file is more likely a failed copy than a zero
    // matrix.
    if (!look_at_data()) lines_.fail("expected numbers, found no entries");
  }

  FileMatrix read(Format format, Use use) {
    if (format == Format::tsv)
      return read_entries(entry_fields(headings_, lines_.fields(), divider_));
    if (format == Format::csv) take_numbered_heading();
    const int labels = has_labels() ? 1 : 0;
    if (format == Format::csv) {
      EntryFields fields = entry_fields(headings_, width_, divider_);
      if (!fields.is_named && labels == 1)
        fields = {1, 2, 3, kEntryParts + 1, divider_, false, fields.doubtful};
      if (lists_entries(fields, use)) return read_entries(fields);
    }
    return read_table(labels);
  }

 private:
  /// Notes where the data starts, and how its first line is divided.
  bool look_at_data() {
    data_ = lines_.mark();
    if (!lines_.next()) return false;
    const std::string_view text = lines_.text();
    const std::size_t comment = text.find_first_of("#%");
    const bool has_comment = comment != text.npos && opens_comment(text.substr(comment));
    const Cells cells(has_comment ? text.substr(0, comment) : text);
    divider_ = cells.divider;
    width_ = std::max<std::int64_t>(std::ssize(cells.texts), 1);
    return true;
  }

  void rewind(char divider) {
    lines_.return_to(data_);
    lines_.divide_at(divider);
  }

  /// pandas heads a table with "0,1,2", or with ",0,1,2" if it labels the rows.
  void take_numbered_heading() {
    const Heading first{Cells(lines_.text()), lines_.line()};
    const std::span names(first.cells.texts);
    const bool labels = !names.empty() && names.front().empty();
    if (names.empty() || !counts_from(0, names.subspan(labels ? 1 : 0))) return;
    const Lines::Mark after = lines_.mark();
    const Heading* const above = heading_above();
    if (above != nullptr && std::ssize(above->cells.texts) == width_) return;
    // A lone ",0" may be a row that lacks a value, unless the next one has the label 0.
    if (labels && width_ == 2 && !(lines_.next() && lines_.field(0) == "0")) return;
    if (!labels && !numbers_the_columns(first)) return;
    headings_.push_back(first);
    lines_.return_to(after);
    if (!look_at_data()) lines_.fail("expected numbers, found no entries");
  }

  /// Whether the line just read, which counts from 0, is a heading and no row.
  bool numbers_the_columns(const Heading& first) {
    std::int64_t rows = 0;
    bool counts_on = false, all_have_points = true;
    lines_.divide_at(divider_);
    for (; lines_.next(); ++rows) {
      if (rows == 0) counts_on = counts_from(width_, Cells(lines_.text()).texts);
      for (int field = 0; field < lines_.fields(); ++field)
        all_have_points &= lines_.field(field).find_first_of(".enN") != std::string_view::npos;
    }
    lines_.divide_at(0);
    if (options_.rows) return rows == *options_.rows;
    if (rows == 0 || counts_on) return false;
    // Points in every later value suggest a heading, and a line as short as "0,1" suggests a row.
    const bool is_narrow = width_ < kEntryParts;
    if (all_have_points != is_narrow) return all_have_points;
    lines_.fail_at(first.line,
                   "the line may number the columns, as pandas does, or be a row; if it is a "
                   "heading, delete it or save with header=False, and if not, give the format "
                   "\"table\"");
  }

  /// The last line above the data that is no comment.
  const Heading* heading_above() const {
    const auto found =
        std::find_if_not(headings_.rbegin(), headings_.rend(), std::mem_fn(&Heading::is_comment));
    return found != headings_.rend() ? &*found : nullptr;
  }

  /// pandas and R put each row's label first, and give that column no name.
  bool has_labels() const {
    bool is_unnamed = false;
    for (const Heading& heading : headings_) {
      if (heading.is_comment || std::ssize(heading.cells.texts) != width_ || width_ < 2) continue;
      if (!heading.cells.texts.front().empty()) return false;
      is_unnamed = true;
    }
    return is_unnamed;
  }

  bool lists_entries(const EntryFields& fields, Use use) {
    if (!fields.is_named && width_ != fields.count) return false;
    if (fields.value >= width_) return use == Use::sparse;
    if (options_.columns && *options_.columns != width_ - (has_labels() ? 1 : 0)) return true;
    std::int64_t rows = 0, whole = 0, in_range = 0;
    for (rewind(divider_); lines_.next(); ++rows) {
      if (std::max(fields.row, fields.column) >= lines_.fields()) continue;
      const auto row = whole_number_in(lines_.field(fields.row));
      const auto column = whole_number_in(lines_.field(fields.column));
      if (!row || !column) continue;
      ++whole;
      in_range += *row >= 1 && *row <= options_.rows.value_or(kLongestSide) && *column >= 1 &&
                  *column <= options_.columns.value_or(kLongestSide);
    }
    // A few bad indices are mistakes in a list of entries, and must not turn it into a table.
    if (2 * whole < rows) return false;
    if (fields.is_named || use == Use::sparse || options_.rows.value_or(rows) != rows) return true;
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
    std::int64_t height = 0, width = 0, count = 0;
    std::optional<SizeLine> size;
    for (rewind(fields.divider); lines_.next(); ++count) {
      check_entry_fields(fields, count == 0);
      const std::int64_t row =
          lines_.index(fields.row, "a row", options_.rows.value_or(kLongestSide));
      const std::int64_t column =
          lines_.index(fields.column, "a column", options_.columns.value_or(kLongestSide));
      entries_.add(row, column, lines_, fields.value);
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
        entries_.compress(options_.rows.value_or(height), options_.columns.value_or(width));
    matrix.size_stated = options_.rows && options_.columns;
    return matrix;
  }

  /// What stands above a table must not be a row with a bad value, or name a column that is empty.
  void check_table_heading() const {
    const Heading* const heading = heading_above();
    if (heading == nullptr || (heading->cells.divider != divider_ && width_ > 1)) return;
    const std::span names(heading->cells.texts);
    if (std::ssize(names) > width_ && divider_ != 0) {
      lines_.fail_at(heading->line, "the heading names {} columns, but the first row has {} values",
                     names.size(), width_);
    }
    const auto is_number = [](std::string_view text) { return number_in_field(text).has_value(); };
    if ((std::ssize(names) == width_ || width_ == 1) && std::ranges::any_of(names, is_number) &&
        (width_ == 1 || !counts_from(0, names.subspan(names.front().empty() ? 1 : 0)))) {
      lines_.fail_at(heading->line,
                     "expected a heading without numbers or a row without words, found {}",
                     excerpt(fmt::to_string(fmt::join(names, ", "))));
    }
  }

  /// All fields from `first`, but for those under a heading that hold words and no value.
  std::vector<int> numeric_fields(int first) {
    std::vector<int> all(width_ - first);
    std::iota(all.begin(), all.end(), first);
    const Heading* const heading = heading_above();
    if (heading == nullptr || std::ssize(heading->cells.texts) != width_) return all;
    std::vector<int> words = all;
    // A column with only gaps, or marks such as "?", is one of missing values.
    std::vector<bool> is_filled(width_);
    const auto is_other = [&](int field) {
      if (field >= lines_.fields()) return false;
      const std::string_view cell = lines_.field(field);
      if (cell.find_first_not_of("\"?-.") != cell.npos) is_filled[field] = true;
      return !is_word(cell);
    };
    for (rewind(divider_); !words.empty() && lines_.next();) std::erase_if(words, is_other);
    std::erase_if(words, [&](int field) { return !is_filled[field]; });
    std::vector<int> numeric;
    std::ranges::set_difference(all, words, std::back_inserter(numeric));
    return numeric.empty() ? all : numeric;
  }

  FileMatrix read_table(int labels) {
    check_table_heading();
    const std::vector<int> fields = numeric_fields(labels);
    const std::string expected = fmt::format("{} values, as in the first row", width_);
    std::int64_t height = 0;
    for (rewind(divider_); lines_.next(); ++height) {
      lines_.expect_fields(width_, expected);
      for (std::int64_t column = 0; column < std::ssize(fields); ++column) {
        entries_.add(height, column, lines_, fields[column]);
        entries_.drop_zero();
      }
    }
    check_size(lines_.name(), height, std::ssize(fields), options_);
    return entries_.compress(height, std::ssize(fields));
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
  Entries entries_;
  std::vector<Heading> headings_;
  Lines::Mark data_;
  /// Of the first line of data.
  char divider_ = 0;
  std::int64_t width_ = 0;
};

}  // namespace

FileMatrix read_delimited(Lines& lines, Format format, const TextOptions& options, Use use) {
  return DelimitedReader(lines, options).read(format, use);
}

}  // namespace topos::io
