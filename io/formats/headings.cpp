#include "io/formats/headings.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "io/formats/file.hpp"

namespace topos::io {

namespace {

constexpr std::string_view kBlanks = " \t";

std::string_view trimmed(std::string_view text, std::string_view letters) {
  text.remove_prefix(std::min(text.find_first_not_of(letters), text.size()));
  return text.substr(0, text.find_last_not_of(letters) + 1);  // npos + 1 is 0.
}

/// The first of `letters` that is outside quotes, or the end.
std::size_t find_unquoted(std::string_view text, std::string_view letters) {
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') is_quoted = !is_quoted;
    if (!is_quoted && letters.find(text[at]) != std::string_view::npos) return at;
  }
  return text.size();
}

/// Whether `word` is one of the words of `list`, each of which has a blank on both sides.
bool is_among(const std::string& word, std::string_view list) {
  return list.find(' ' + word + ' ') != std::string_view::npos;
}

/// A value that is misspelt or missing counts too, so that its line is refused and not skipped.
bool starts_like_value(std::string_view text) {
  const std::size_t digit = text.find_first_of("0123456789");
  const bool has_lead = digit != std::string_view::npos && digit == text.find_first_not_of("+-.($");
  return has_lead || number_in_field(text) || (text.starts_with('#') && !opens_comment(text)) ||
         is_among(lower_case(text), " na n/a null none true false ");
}

bool is_data(const Cells& cells) {
  const auto is_number = [](std::string_view text) { return number_in_field(text).has_value(); };
  if (cells.texts.empty()) return false;
  const std::string_view first = cells.texts.front();
  // A title may have one number in it.
  return starts_like_value(first) ||
         std::ranges::count_if(cells.texts, is_number) > (first.empty() ? 0 : 1);
}

enum Part : std::uint8_t { kRow, kColumn, kValue, kNoPart };

/// An entry of a layer joins the input, its row, to the output, its column.
constexpr std::array<std::string_view, kNoPart> kPartWords{
    " row irow i ii ia r u from source src start origin in input pre presynaptic sender zeile ligne"
    " fila ",
    " col column icol jcol j jj ja c to target tgt trg dst dest destination end sink out output "
    "post"
    " postsynaptic receiver spalte colonne columna ",
    " val value v w wt wgt weight data entry coef coeff coefficient ij aij wij wert valeur valor ",
};

Part part_of_word(const std::string& word) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"", "s", "id", "idx", "ind", "index", "indices", "no", "nr", "num", "number", "node"});
  for (const std::string_view ending : kEndings) {
    // "is" is no plural of "i".
    if (!word.ends_with(ending) || (!ending.empty() && word.size() < ending.size() + 2)) continue;
    for (const Part part : {kRow, kColumn, kValue}) {
      if (is_among(word.substr(0, word.size() - ending.size()), kPartWords.at(part))) return part;
    }
  }
  return kNoPart;
}

/// The first word of a name such as "row_index", "Source Node" or "edgeWeight" that names a part.
std::string telling_word(std::string_view name) {
  const auto is_lower = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const auto is_upper = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  for (std::size_t start = 0, end = 0; start < name.size(); start = std::max(end, start + 1)) {
    for (end = start; end < name.size() && is_upper(name[end]);) ++end;
    while (end < name.size() && is_lower(name[end])) ++end;
    std::string word = lower_case(name.substr(start, end - start));
    if (!word.empty() && part_of_word(word) != kNoPart) return word;
  }
  return {};
}

/// For each part, the position of the one name that stands for it.
using Positions = std::array<std::optional<int>, kNoPart>;

Positions positions_in(const std::vector<std::string_view>& names) {
  std::vector<std::string> words(names.size());
  std::ranges::transform(names, words.begin(), telling_word);
  const bool has_r = std::ranges::count(words, "r") > 0, has_u = std::ranges::count(words, "u") > 0;
  std::vector<Part> parts(words.size());
  std::ranges::transform(words, parts.begin(), [&](const std::string& word) {
    if (word.empty() || (word == "c" && !has_r)) return kNoPart;  // As in "a b c".
    return word == "v" && has_u ? kColumn : part_of_word(word);   // As in "u v w".
  });
  Positions positions;
  for (const Part part : {kRow, kColumn, kValue}) {
    if (std::ranges::count(parts, part) == 1)
      positions.at(part) = std::ranges::find(parts, part) - parts.begin();
  }
  return positions;
}

/// Nothing if `heading` is silent on the order.
std::optional<EntryFields> fields_by(const Heading& heading, std::int64_t fields) {
  std::vector<std::string_view> names = heading.cells.texts;
  // Tabs may be doubled to align names.
  if (fields == kNoPart && heading.cells.divider == '\t') std::erase(names, "");
  const Positions positions = positions_in(names);
  const auto& [row, column, value] = positions;
  const auto named = std::ranges::count_if(positions, &std::optional<int>::has_value);
  // Words between blanks, or in a comment, may be prose that happens to name a part or two.
  const bool may_be_prose = heading.is_comment || heading.cells.divider == 0;
  const int count = static_cast<int>(names.size());

  if (count == kNoPart) {
    if (row && column && (value || !heading.is_comment)) {
      return EntryFields{*row, *column, kRow + kColumn + kValue - *row - *column, count, 0, true};
    }
    const bool is_usual = row.value_or(kRow) == kRow && column.value_or(kColumn) == kColumn &&
                          value.value_or(kValue) == kValue;
    if (is_usual || heading.is_comment || (may_be_prose && named < 2)) return std::nullopt;
    return EntryFields{.doubtful = &heading};
  }
  // Its lines lack a value, which is an error in a list of entries.
  if (count == 2 && row && column && !may_be_prose) return EntryFields{.is_named = true};
  if (named < kNoPart) return std::nullopt;
  if (may_be_prose ? count == fields : std::max({*row, *column, *value}) < fields)
    return EntryFields{*row, *column, *value, count, heading.cells.divider, true};
  if (heading.is_comment || (*row < *column && *column < *value)) return std::nullopt;
  return EntryFields{.doubtful = &heading};
}

}  // namespace

bool is_word(std::string_view text) {
  text = trimmed(text, "\"");
  return text.find_first_of("0123456789") == std::string_view::npos && !starts_like_value(text);
}

Cells::Cells(std::string_view text) {
  const std::string_view inner = trimmed(text, kBlanks);
  for (const std::string_view sign : {"\t", ";", ","}) {
    if (divider == 0 && find_unquoted(inner, sign) < inner.size()) divider = sign.front();
  }
  const std::string_view signs = divider == 0 ? kBlanks : std::string_view(&divider, 1);
  while (!text.empty()) {
    const std::size_t end = find_unquoted(text, signs);
    if (divider != 0 || end > 0) texts.push_back(trimmed(text.substr(0, end), " \t\""));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  while (!texts.empty() && texts.back().empty()) texts.pop_back();
}

std::vector<Heading> read_headings(Lines& lines) {
  constexpr std::size_t kMostKept = 16;
  std::vector<Heading> headings;
  for (Lines::Mark before = lines.mark(); lines.next_with_comments(); before = lines.mark()) {
    const bool is_comment = opens_comment(lines.field(0));
    if (is_comment && lower_case(lines.field(0)) == "%%matrixmarket")
      lines.fail("it is a Matrix Market file; end its name in .mtx");
    Cells cells(is_comment ? trimmed(lines.text(), " \t#%") : lines.text());
    if (!is_comment && (is_data(cells) || (cells.texts.empty() && lines.fields() == 1))) {
      lines.return_to(before);
      break;
    }
    if (headings.size() == kMostKept) headings.erase(headings.begin());
    headings.push_back({std::move(cells), lines.line(), is_comment});
  }
  return headings;
}

EntryFields entry_fields(const std::vector<Heading>& headings, std::int64_t fields) {
  EntryFields found;
  for (const Heading& heading : headings) {
    const std::optional<EntryFields> said = fields_by(heading, fields);
    if (said && (said->is_named || !found.is_named)) found = *said;
  }
  return found;
}

}  // namespace topos::io
