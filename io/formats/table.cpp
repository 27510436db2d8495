#include "io/formats/table.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "io/formats/file.hpp"

namespace topos::io {

namespace {

class TableReader {
 public:
  TableReader(Lines& lines, const Outline& outline, const TextOptions& options)
      : lines_(lines), outline_(outline), options_(options), heading_(outline.heading_above()) {}

  FileMatrix read() {
    check_heading();
    check_unnamed_column();
    const std::vector<int> fields = numeric_fields();
    Entries entries(lines_.name(), options_.dtype.value_or(DType::f32));
    std::int64_t height = 0, first_line = 0, last_line = 0;
    std::string_view last_label;
    for (rewind(); next_row(); ++height) {
      for (std::int64_t column = 0; column < std::ssize(fields); ++column) {
        entries.add(height, column, lines_, fields[column]);
        entries.drop_zero();
      }
      last_line = lines_.line();
      last_label = lines_.field(0);
      if (height == 0) first_line = last_line;
    }
    if (options_.rows != height) {
      if (height > 1) check_is_no_total(last_line, last_label);
      check_skipped_lines(first_line, last_line, fields.front() > 0);
    }
    check_size(lines_.name(), height, std::ssize(fields), options_);
    return entries.compress(height, std::ssize(fields));
  }

 private:
  void rewind() { lines_.return_to(outline_.data, outline_.divider); }

  bool next_row() {
    if (!lines_.next()) return false;
    lines_.expect_fields(outline_.width, full_row_);
    return true;
  }

  /// What stands above a table must not be a row with a bad value, or name a column that is empty.
  void check_heading() const {
    const std::int64_t width = outline_.width;
    if (heading_ == nullptr || (heading_->cells.divider != outline_.divider && width > 1)) return;
    const std::span names(heading_->cells.texts);
    if (std::ssize(names) > width && outline_.divider != 0) {
      lines_.fail_at(heading_->line,
                     "the heading names {} columns, but the first row has {} values", names.size(),
                     width);
    }
    const auto is_number = [](std::string_view text) { return number_in_field(text).has_value(); };
    if ((std::ssize(names) == width || width == 1) && std::ranges::any_of(names, is_number) &&
        (width == 1 || !(rises_in_whole_numbers(names) || is_numbered_after_corner(names)))) {
      lines_.fail_at(heading_->line,
                     "expected a heading without numbers or a row without words, found {}",
                     excerpt(fmt::to_string(fmt::join(names, ", "))));
    }
  }

  /// A line may have one field more than the table has columns: a label that R gave no heading, or
  /// the digits after a decimal comma.
  void check_unnamed_column() {
    const std::int64_t width = outline_.width;
    if (width < 2 || outline_.has_labels() || options_.columns == width) return;
    const bool lacks_name = outline_.has_cells(heading_, width - 1);
    const auto has_comma = [](const Heading& heading) { return heading.cells.divider == ','; };
    bool may_be_decimals =
        width == 2 && outline_.divider == ',' && std::ranges::none_of(outline_.headings, has_comma);
    bool may_be_labels = heading_ == nullptr ? outline_.quotes_first_field
                                             : lacks_name && width > 2 && outline_.divider != 0;
    bool is_padded = false;
    std::optional<double> label;
    for (rewind(); (may_be_decimals || may_be_labels) && lines_.next();) {
      if (lines_.fields() != width) return;
      const std::optional<double> number = number_in_field(lines_.field(0));
      may_be_labels &= label ? number == *label + 1 : number == 0 || number == 1;
      label = number;
      const std::string_view whole = lines_.field(0), part = lines_.field(1);
      may_be_decimals &=
          lines_.text().find_first_not_of("-,0123456789") == part.npos && !part.starts_with('-');
      is_padded |= whole == "-0" || (part.size() > 1 && part.starts_with('0'));
    }
    if (may_be_decimals && (lacks_name || is_padded)) {
      detail::fail(
          "{}: it may be one column with decimal commas, or two columns; for the first, write "
          "numbers with a decimal point, and for the second, head it with two names",
          lines_.name());
    }
    if (may_be_labels) {
      detail::fail(
          "{}: the first column has no name, and may number the rows; if so, start the heading "
          "with an empty cell, and if not, name that column",
          lines_.name());
    }
  }

  /// All fields but the labels, and those under a heading that hold words and no value.
  std::vector<int> numeric_fields() {
    const int first = outline_.has_labels() ? 1 : 0;
    std::vector<int> all(outline_.width - first);
    std::iota(all.begin(), all.end(), first);
    if (!outline_.has_cells(heading_, outline_.width) &&
        !outline_.has_cells(heading_, outline_.width - 1))
      return all;
    std::vector<int> words = all;
    // A column with only gaps, or marks such as "?", is one of missing values.
    std::vector<std::pair<std::string_view, std::int64_t>> last_words(outline_.width);
    const auto is_other = [&](int field) {
      const std::string_view cell = lines_.field(field);
      if (!is_word(cell)) {
        const auto [word, line] = last_words[field];
        if (word.empty()) return true;
        lines_.fail(
            "field {} is {} here, but {} on line {}; expected a number in every row, or in every "
            "row a word with no digit",
            field + 1, excerpt(cell), excerpt(word), line);
      }
      if (cell.find_first_not_of("\"?-.") != cell.npos) last_words[field] = {cell, lines_.line()};
      return false;
    };
    for (rewind(); !words.empty() && next_row();) std::erase_if(words, is_other);
    std::erase_if(words, [&](int field) { return last_words[field].first.empty(); });
    std::vector<int> numeric;
    std::ranges::set_difference(all, words, std::back_inserter(numeric));
    return numeric.empty() ? all : numeric;
  }

  void check_is_no_total(std::int64_t line, std::string_view label) const {
    std::string word = lower_case(label);
    std::erase_if(word, [](char letter) { return letter == '"' || letter == ':'; });
    if (word == "total" || word == "totals" || word == "grand total" || word == "sum")
      lines_.fail_at(line, "the line may add up the others; delete it, or give it another label");
  }

  /// A row that passed for a gap, a title or a comment would move every later row up. Such a line
  /// has a cell for each column, and no word after the first.
  void check_skipped_lines(std::int64_t first_line, std::int64_t last_line, bool is_labelled) {
    if (outline_.divider == 0) return;
    const auto has_names = [](const Cells& cells) {
      const auto is_name = [](auto cell) { return !cell.empty() && !starts_like_value(cell); };
      return std::ranges::any_of(cells.texts | std::views::drop(1), is_name);
    };
    // Gaps beneath a title are only its layout.
    std::int64_t above = heading_ != nullptr ? first_line : 0;
    bool is_headed = false;
    for (const Heading& heading : outline_.headings) {
      if (heading.is_comment || std::ssize(heading.cells.texts) != outline_.width) continue;
      if (!std::exchange(is_headed, true) || has_names(heading.cells)) above = heading.line;
    }

    lines_.return_to({});
    while (const std::optional<std::string_view> text = lines_.next_text()) {
      const std::int64_t line = lines_.mark().lines_read;
      const bool is_comment = opens_comment(*text);
      const bool is_gap = text->find_first_not_of("\",; \t") == text->npos;
      const bool may_be_row =
          is_gap ? line < last_line : (is_comment ? is_labelled : line < first_line);
      if (line <= above || !may_be_row || has_names(Cells(*text)) ||
          std::ranges::count(*text, outline_.divider) < outline_.width - 1) {
        continue;
      }
      lines_.fail_at(line, "{}; if it is no row, delete it",
                     is_comment ? "the line may be a comment, or a row whose label needs quotes"
                                : "the line may be a row whose values are missing");
    }
  }

  Lines& lines_;
  const Outline& outline_;
  const TextOptions& options_;
  const Heading* heading_;
  std::string full_row_ = fmt::format("{} values, as in the first row", outline_.width);
};

}  // namespace

const Heading* Outline::heading_above() const {
  const auto found =
      std::find_if_not(headings.rbegin(), headings.rend(), std::mem_fn(&Heading::is_comment));
  return found != headings.rend() ? &*found : nullptr;
}

bool Outline::has_cells(const Heading* heading, std::int64_t count) const {
  return heading != nullptr && std::ssize(heading->cells.texts) == count &&
         (heading->cells.divider == divider || count == 1);
}

// pandas and R put each row's label first, and give that column no name.
bool Outline::has_labels() const {
  bool is_unnamed = false;
  for (const Heading& heading : headings) {
    if (heading.is_comment || std::ssize(heading.cells.texts) != width || width < 2) continue;
    if (!heading.cells.texts.front().empty()) return false;
    is_unnamed = true;
  }
  return is_unnamed;
}

bool rises(std::span<const std::string_view> numbers) {
  return std::ranges::adjacent_find(numbers, std::greater_equal(), number_in_field) ==
         numbers.end();
}

bool rises_in_whole_numbers(std::span<const std::string_view> names) {
  const auto is_whole = [](std::string_view name) {
    return !name.empty() && name.find_first_not_of("0123456789") == name.npos;
  };
  return std::ranges::all_of(names, is_whole) && rises(names);
}

bool is_numbered_after_corner(std::span<const std::string_view> names) {
  const auto is_number = [](std::string_view name) {
    return !std::isnan(number_in_field(name).value_or(NAN));
  };
  return names.size() > 1 && names.front().empty() &&
         std::ranges::all_of(names.subspan(1), is_number);
}

bool counts_from(std::int64_t expected, std::span<const std::string_view> names) {
  return std::ranges::all_of(names, [&](auto name) { return name == std::to_string(expected++); });
}

FileMatrix read_table(Lines& lines, const Outline& outline, const TextOptions& options) {
  return TableReader(lines, outline, options).read();
}

}  // namespace topos::io
