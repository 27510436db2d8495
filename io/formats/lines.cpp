#include "io/formats/lines.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "core/tensor/parse.hpp"
#include "io/formats/file.hpp"
#include "io/formats/limits.hpp"
#include "io/formats/text.hpp"

namespace topos::io {

namespace {

bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }
bool is_divider(char letter) { return letter == ',' || letter == ';'; }
bool ends_line(char letter) { return letter == '\n' || letter == '\r'; }

/// Rewrites what from_chars does not take: a spreadsheet's quotes, a leading '+', a typeset minus,
/// and Fortran's exponents, which are marked by D or, when they have three digits, by their sign
/// alone.
std::string respelled(std::string_view text) {
  if (text.size() > 2 && text.starts_with('"') && text.ends_with('"')) {
    text = text.substr(1, text.size() - 2);
  }
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::string plain(text);
  constexpr std::string_view kMinusSign = "\u2212";
  if (plain.starts_with(kMinusSign)) plain.replace(0, kMinusSign.size(), 1, '-');
  if (const std::size_t mark = plain.find_first_of("dD"); mark != std::string::npos) {
    plain[mark] = 'e';
  }
  constexpr std::size_t kBareExponent = 4;  // A sign and three digits, as in 0.1234-100.
  const bool may_be_bare = plain.size() > kBareExponent && plain.find('.') != std::string::npos &&
                           plain.find_first_of("eE") == std::string::npos;
  if (may_be_bare && plain.find_last_of("+-") == plain.size() - kBareExponent) {
    plain.insert(plain.size() - kBareExponent, 1, 'e');
  }
  return plain;
}

/// The rarer ways to write a `T`.
template <class T>
std::optional<T> parse_unusual(std::string_view text) {
  const std::string plain = respelled(text);
  if (const auto value = detail::parse<T>(plain)) return value;
  const auto wide = detail::parse<long double>(plain);
  if (!wide) return std::nullopt;
  if constexpr (std::floating_point<T>) {
    // The number is out of range. One that is too small rounds to zero.
    if (std::abs(*wide) < 1) return std::signbit(*wide) ? -T{0} : T{0};
  } else {
    // Such as 3.0 or 1e3.
    const bool fits =
        *wide >= std::numeric_limits<T>::min() && *wide <= std::numeric_limits<T>::max();
    if (fits && *wide == std::trunc(*wide)) return static_cast<T>(*wide);
  }
  return std::nullopt;
}

template <class T>
std::optional<T> parse_number(std::string_view text) {
  if (const auto value = detail::parse<T>(text)) return value;
  return parse_unusual<T>(text);
}

bool has_decimal_comma(std::string_view text) {
  std::string plain(text);
  std::erase(plain, '.');
  std::erase_if(plain, [](char letter) { return letter == ' ' || (letter & 0x80) != 0; });
  std::ranges::replace(plain, ',', '.');
  return plain.find('.') != std::string::npos && parse_number<double>(plain);
}

constexpr std::string_view kCommaAdvice =
    "write numbers with a decimal point, and with no decimal comma or thousands separator";

}  // namespace

std::optional<double> number_in_field(std::string_view text) { return parse_number<double>(text); }

bool opens_comment(std::string_view text) {
  constexpr auto kErrors = std::to_array<std::string_view>(
      {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"});
  if (!text.starts_with('#')) return text.starts_with('%');
  return std::ranges::none_of(kErrors, [&](auto error) { return text.starts_with(error); });
}

Lines::Lines(const Source& source) : name_(input_name(source.path)), text_(load_text(source)) {}

void Lines::return_to(Mark mark, char divider) {
  fixed_divider_ = divider;
  next_ = mark.next;
  lines_read_ = mark.lines_read;
}

bool Lines::advance(bool skip_comments) {
  while (next_ < text_.size()) {
    split_line(skip_comments);
    ++lines_read_;
    if (field_count_ > 0) {
      line_ = lines_read_;
      return true;
    }
  }
  return false;
}

std::optional<std::string_view> Lines::next_text() {
  if (next_ >= text_.size()) return std::nullopt;
  const char* const begin = text_.c_str() + next_;
  const char* const end = begin + std::strcspn(begin, "\r\n");
  pass_line_end(end);
  ++lines_read_;
  return std::string_view(begin, end);
}

void Lines::pass_line_end(const char* at) {
  if (*at == '\r') ++at;
  if (*at == '\n') ++at;
  next_ = at - text_.c_str();
}

void Lines::add_field() {
  if (std::ssize(fields_) == kMostFields)
    fail_at(lines_read_ + 1, "the line has more fields than the limit of {}", kMostFields);
  fields_.emplace_back();
}

void Lines::split_line(bool skip_comments) {
  // The string's terminator is its only zero byte, so no loop needs a second test for the end.
  const char* const begin = text_.c_str() + next_;
  const char* at = begin;
  char divider = fixed_divider_;
  const auto in_line = [&at] { return *at != '\0' && !ends_line(*at); };
  const auto skip_blanks = [&] {
    while (is_blank(*at) && *at != divider) ++at;
  };
  const auto at_comment = [&] {
    return (*at == '%' || *at == '#') && skip_comments &&
           opens_comment(std::string_view(text_).substr(at - text_.data()));
  };
  const auto ends_field = [&](std::int64_t position) {
    if (divider != 0) return *at == divider || (at_comment() && is_blank(at[-1]));
    return is_blank(*at) || (position == 0 && is_divider(*at));
  };
  field_count_ = 0;
  skip_blanks();
  for (std::int64_t position = 0; in_line() && !at_comment(); ++position) {
    const char* const start = at;
    if (*at == '"') {
      for (++at; in_line() && *at != '"';) ++at;
    }
    while ((*at > ',' && *at != ';') || (in_line() && !ends_field(position))) ++at;
    const char* end = at;
    while (end > start && is_blank(end[-1])) --end;
    if (position == std::ssize(fields_)) add_field();
    fields_[position] = {start, end};
    // A spreadsheet fills short rows with empty fields.
    if (end > start && std::string_view(start, end) != R"("")") field_count_ = position + 1;
    skip_blanks();
    if (position == 0 && divider == 0 && is_divider(*at)) divider = *at;
    if (divider != 0 && *at == divider) ++at;
    skip_blanks();
  }
  while (in_line()) ++at;
  divider_ = divider;
  line_text_ = {begin, at};
  // So pandas writes a missing value in a single column, which must not pass for a blank line.
  if (field_count_ == 0 && line_text_ == R"("")") field_count_ = 1;
  pass_line_end(at);
}

std::string Lines::mismatch(std::int64_t count, std::string_view what) const {
  if (field_count_ == 1)
    return fmt::format("expected {}, found 1 field: {}", what, excerpt(fields_[0]));
  const bool has_other_divider = line_text_.find_first_of("\t;") != std::string_view::npos;
  if (divider_ == ',' && (field_count_ > count || has_other_divider)) {
    return fmt::format("expected {}, found {} fields between commas; {}", what, field_count_,
                       kCommaAdvice);
  }
  return fmt::format("expected {}, found {} fields", what, field_count_);
}

void Lines::fail_field(int position, std::string_view expected) const {
  const std::string_view text = fields_[position];
  if (has_decimal_comma(text))
    fail("expected {}, found {}; {}", expected, excerpt(text), kCommaAdvice);
  fail("expected {}, found {}", expected, excerpt(text));
}

template <class T>
T Lines::number(int position) const {
  if (const auto value = parse_number<T>(fields_[position])) return *value;
  fail_field(position, fmt::format("a number that {} can hold", kDTypeOf<T>));
}

template float Lines::number(int) const;
template double Lines::number(int) const;
template std::int32_t Lines::number(int) const;
template std::int64_t Lines::number(int) const;

std::int64_t Lines::whole(int position, std::string_view what, std::int64_t lowest,
                          std::int64_t highest) const {
  const auto value = parse_number<std::int64_t>(fields_[position]);
  if (value && *value >= lowest && *value <= highest) return *value;
  fail_field(position, fmt::format("{} from {} to {}", what, lowest, highest));
}

std::int64_t Lines::index(int position, std::string_view what, std::int64_t length) const {
  const auto value = parse_number<std::int64_t>(fields_[position]);
  if (value && *value >= 1 && *value <= length) return *value - 1;
  if (value == 0) {
    fail("expected {} from 1 to {}, found 0; if the file's indices are 0-based, add 1 to each",
         what, length);
  }
  return whole(position, what, 1, length) - 1;
}

}  // namespace topos::io
