#include "io/formats/lines.hpp"

#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "io/formats/file.hpp"

namespace topos::io {

namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }
bool ends_line(char letter) { return letter == '\n' || letter == '\r'; }

/// The value of `text`, if all of it is a number that `T` holds.
template <class T>
std::optional<T> parse(std::string_view text) {
  T value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Rewrites what from_chars does not take: a spreadsheet's quotes, a leading '+', and Fortran's
/// exponents, which are marked by D or, when they have three digits, by their sign alone.
std::string respelled(std::string_view text) {
  if (text.size() > 2 && text.starts_with('"') && text.ends_with('"')) {
    text = text.substr(1, text.size() - 2);
  }
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::string plain(text);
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
  if (const auto value = parse<T>(plain)) return value;
  const auto wide = parse<long double>(plain);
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
  if (const auto value = parse<T>(text)) return value;
  return parse_unusual<T>(text);
}

}  // namespace

Lines::Lines(const std::filesystem::path& path) {
  InputFile file(path);
  name_ = file.name();
  text_ = file.read_text(file.remaining());
  if (text_.starts_with(kByteOrderMark)) next_ = kByteOrderMark.size();
  if (text_.find('\0') != std::string::npos) {
    file.fail("expected ASCII or UTF-8 text, found zero bytes, as in UTF-16 or binary data");
  }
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

void Lines::split_line(bool skip_comments) {
  // The string's terminator is its only zero byte, so no loop needs a second test for the end.
  const char* at = text_.c_str() + next_;
  const auto in_line = [&at] { return *at != '\0' && !ends_line(*at); };
  field_count_ = 0;
  while (in_line()) {
    if (is_blank(*at)) {
      ++at;
    } else if (skip_comments && (*at == '%' || *at == '#')) {
      while (in_line()) ++at;
    } else {
      const char* const start = at;
      while (*at > ' ' || (in_line() && !is_blank(*at))) ++at;
      if (field_count_ < kKeptFields) fields_[field_count_] = {start, at};
      ++field_count_;
    }
  }
  if (*at == '\r') ++at;
  if (*at == '\n') ++at;
  next_ = at - text_.c_str();
}

void Lines::expect_fields(int count, std::string_view what) const {
  if (field_count_ == count) return;
  if (field_count_ == 1) fail("expected {}, found 1 field: {}", what, excerpt(fields_[0]));
  fail("expected {}, found {} fields", what, field_count_);
}

template <class T>
T Lines::number(int position) const {
  if (const auto value = parse_number<T>(fields_[position])) return *value;
  fail("expected a number that {} can hold, found {}", kDTypeOf<T>, excerpt(fields_[position]));
}

template float Lines::number(int) const;
template double Lines::number(int) const;
template std::int32_t Lines::number(int) const;
template std::int64_t Lines::number(int) const;

std::int64_t Lines::whole(int position, std::string_view what, std::int64_t lowest,
                          std::int64_t highest) const {
  const auto value = parse_number<std::int64_t>(fields_[position]);
  if (value && *value >= lowest && *value <= highest) return *value;
  fail("expected {} from {} to {}, found {}", what, lowest, highest, excerpt(fields_[position]));
}

}  // namespace topos::io
