#include "io/formats/headings.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "core/tensor/map_to_vector.hpp"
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
    " val value v w wt wgt weight data entry coef coeff coefficient ij aij wij nzval wert valeur"
    " valor ",
};

/// Those of the words above that a title may as well hold.
constexpr std::string_view kEverydayWords =
    " from to in out input output source target start end post data entry ";

/// What may follow a part's word without a break, and what else may stand beside it in a name.
constexpr auto kEndings =
    std::to_array<std::string_view>({"", "s", "id", "idx", "ind", "index", "indices", "no", "nr",
                                     "num", "number", "node", "name", "val"});
constexpr std::string_view kQualifiers = " based edge neuron unit vertex of the ";

Part part_of_word(const std::string& word) {
  for (const std::string_view ending : kEndings) {
    if (!word.ends_with(ending)) continue;
    const std::string stem = word.substr(0, word.size() - ending.size());
    // "is" is no plural of "i", but "jidx" is an index.
    if (stem.size() < 2 && !ending.empty() && !ending.ends_with('x')) continue;
    for (const Part part : {kRow, kColumn, kValue}) {
      if (is_among(stem, kPartWords.at(part))) return part;
    }
  }
  return kNoPart;
}

/// Of a name such as "row_index", "Source Node" or "edgeWeight", in lower case.
std::vector<std::string> words_of(std::string_view name) {
  const auto is_lower = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const auto is_upper = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  std::vector<std::string> words;
  for (std::size_t start = 0, end = 0; start < name.size(); start = std::max(end, start + 1)) {
    for (end = start; end < name.size() && is_upper(name[end]);) ++end;
    while (end < name.size() && is_lower(name[end])) ++end;
    if (end > start) words.push_back(lower_case(name.substr(start, end - start)));
  }
  return words;
}

/// The first word of a name that names a part.
std::string telling_word(std::string_view name) {
  for (const std::string& word : words_of(name)) {
    if (part_of_word(word) != kNoPart) return word;
  }
  return {};
}

/// How many words a part's name has that it does not need, as "are outputs" after "columns".
std::int64_t spare_words(std::string_view name) {
  const auto means_something = [](const std::string& word) {
    return std::ranges::count(kEndings, word) == 0 && !is_among(word, kQualifiers);
  };
  return std::ranges::count_if(words_of(name), means_something) - 1;
}

/// For each part, the position of the one name that stands for it.
using Positions = std::array<std::optional<int>, kNoPart>;

Positions positions_in(const std::vector<std::string_view>& names) {
  const std::vector<std::string> words = detail::map_to_vector(names, telling_word);
  const bool has_r = std::ranges::count(words, "r") > 0, has_u = std::ranges::count(words, "u") > 0;
  const std::vector<Part> parts = detail::map_to_vector(words, [&](const std::string& word) {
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

/// Without a label before them, as in "format: col row value".
std::vector<std::string_view> names_in(const Cells& cells) {
  std::vector<std::string_view> names = cells.texts;
  const auto has_colon = [](std::string_view name) { return name.find(':') != name.npos; };
  if (std::ranges::count_if(names, has_colon) != 1) return names;
  const auto label = std::ranges::find_if(names, has_colon);
  if (cells.divider == 0 && label->ends_with(':')) {
    names.erase(names.begin(), label + 1);
  } else if (label == names.begin()) {
    const std::string_view rest = label->substr(label->find(':') + 1);
    if (!telling_word(rest).empty()) *label = rest;
  }
  return names;
}

/// What one line above the data says of the order of its fields.
class HeadingReader {
 public:
  HeadingReader(const Heading& heading, std::int64_t fields)
      : heading_(heading),
        fields_(fields),
        may_be_prose_(heading.is_comment || heading.cells.divider == 0),
        names_(names_in(heading.cells)) {
    // Tabs may be doubled to align names.
    if (fields == kNoPart && heading.cells.divider == '\t') std::erase(names_, "");
    positions_ = positions_in(names_);
    for (const std::optional<int> position : positions_) {
      if (!position) continue;
      ++named_;
      everyday_ += is_among(telling_word(names_[*position]), kEverydayWords) ? 1 : 0;
      spare_ = std::max(spare_, spare_words(names_[*position]));
    }
  }

  /// Nothing if the line is silent on the order. `divider` is that of the data.
  std::optional<EntryFields> read(char divider) const {
    // Commas divide a sentence too, but it has more words between them.
    const char own = heading_.cells.divider;
    const bool may_be_sentence = own != '\t' && (heading_.is_comment || own != divider);
    if (may_be_sentence && spare_ > 1) return std::nullopt;
    const std::optional<EntryFields> said = names_.size() == kNoPart ? by_three() : by_other();
    const bool is_unsure = (may_be_sentence && spare_ > 0) ||
                           (may_be_prose_ && names_.size() == kNoPart && everyday_ == named_);
    return said && is_unsure && !is_usual() ? doubt() : said;
  }

 private:
  EntryFields doubt() const { return {.doubtful = &heading_}; }

  bool is_usual() const {
    const auto& [row, column, value] = positions_;
    return row.value_or(kRow) == kRow && column.value_or(kColumn) == kColumn &&
           value.value_or(kValue) == kValue;
  }

  std::optional<EntryFields> by_three() const {
    const auto& [row, column, value] = positions_;
    if (!row || !column) {
      const bool is_title = heading_.is_comment || (may_be_prose_ && named_ - everyday_ < 2);
      return is_usual() || is_title ? std::nullopt : std::optional(doubt());
    }
    const EntryFields said{*row,    *column, kRow + kColumn + kValue - *row - *column,
                           kNoPart, 0,       true};
    if (value || !may_be_prose_) return said;
    if (said.value == kColumn) return std::nullopt;  // As in "rows and columns".
    if (!heading_.is_comment) return said;
    // Such as "# cols rows nnz", but not "# output from Excel".
    const bool hints = said.value == kValue && !is_usual() && everyday_ == 0;
    return hints ? std::optional(doubt()) : std::nullopt;
  }

  std::optional<EntryFields> by_other() const {
    const auto& [row, column, value] = positions_;
    const int count = static_cast<int>(names_.size());
    if (count == 2 && row && column) {
      if (!is_usual() && fields_ == kNoPart) return doubt();
      // Its lines lack a value, which is an error in a list of entries.
      if (!may_be_prose_) return EntryFields{.is_named = true};
    }
    if (!row || !column || !value) return std::nullopt;
    if (may_be_prose_ ? count == fields_ : std::max({*row, *column, *value}) < fields_)
      return EntryFields{*row, *column, *value, count, heading_.cells.divider, true};
    if (heading_.is_comment || (*row < *column && *column < *value)) return std::nullopt;
    return doubt();
  }

  const Heading& heading_;
  std::int64_t fields_;
  /// Words between blanks, or in a comment, may be prose that happens to name a part or two.
  bool may_be_prose_;
  std::vector<std::string_view> names_;
  Positions positions_;
  /// How many parts are named, and how many of those by everyday words.
  int named_ = 0;
  int everyday_ = 0;
  /// The most spare words in one of their names.
  std::int64_t spare_ = 0;
};

}  // namespace

bool starts_like_value(std::string_view text) {
  const std::size_t digit = text.find_first_of("0123456789");
  // Signs, brackets, quotes, currencies, and what is invisible.
  constexpr std::string_view kLeads = "+-\u2212.([<>~'$\u00A3\u20AC \u00A0\uFEFF";
  const bool has_lead = digit != std::string_view::npos && digit == text.find_first_not_of(kLeads);
  return has_lead || number_in_field(text) || (text.starts_with('#') && !opens_comment(text)) ||
         is_among(lower_case(text), " na n/a null none true false ");
}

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
  // Rows of a label and one number look like titles, until no other data follows them.
  std::optional<std::pair<Lines::Mark, Heading>> series;
  for (Lines::Mark before = lines.mark(); lines.next_with_comments(); before = lines.mark()) {
    const bool is_comment = opens_comment(lines.field(0));
    if (is_comment && lower_case(lines.field(0)) == "%%matrixmarket")
      lines.fail("it is a Matrix Market file; end its name in .mtx");
    Cells cells(is_comment ? trimmed(lines.text(), " \t#%") : lines.text());
    if (!is_comment && (is_data(cells) || (cells.texts.empty() && lines.fields() == 1))) {
      lines.return_to(before);
      return headings;
    }
    const auto is_pair = [](const Cells& line) {
      return line.texts.size() == 2 && line.divider != 0;
    };
    if (!series && !is_comment && is_pair(cells) && starts_like_value(cells.texts[1]) &&
        !headings.empty() && is_pair(headings.back().cells)) {
      series.emplace(before, headings.back());
    }
    if (headings.size() == kMostKept) headings.erase(headings.begin());
    headings.push_back({std::move(cells), lines.line(), is_comment});
  }
  if (!series) return headings;
  lines.return_to(series->first);
  return {series->second};
}

EntryFields entry_fields(const std::vector<Heading>& headings, std::int64_t fields, char divider) {
  EntryFields found;
  for (const Heading& heading : headings) {
    const std::optional<EntryFields> said = HeadingReader(heading, fields).read(divider);
    if (said && (said->is_named || !found.is_named)) found = *said;
  }
  return found;
}

}  // namespace topos::io
