#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/fail.hpp"
#include "topos/files.hpp"

namespace topos::io {

/// The value of a field, in any spelling that is read.
std::optional<double> number_in_field(std::string_view text);

/// Whether `text` starts with '%' or '#', and is no spreadsheet's error such as "#N/A".
bool opens_comment(std::string_view text);

/// A text file as lines of fields, which end in LF, CRLF or CR. If a comma or a semicolon follows a
/// line's first field, that sign alone divides the line. Otherwise blanks and tabs do.
class Lines {
 public:
  /// A place between two lines.
  struct Mark {
    std::size_t next = 0;
    std::int64_t lines_read = 0;
  };

  explicit Lines(const Source& source);
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;

  Mark mark() const { return {next_, lines_read_}; }
  /// From there on, only `divider` divides, be it a tab. With 0, each line shows its own.
  void return_to(Mark mark, char divider = 0);

  /// Moves to the next line that has a field, or returns false at the end of the file. A field that
  /// starts with '%' or '#' opens a comment, which runs to the end of its line.
  bool next() { return advance(true); }
  /// Like `next`, but a comment's words are fields too.
  bool next_with_comments() { return advance(false); }
  /// Passes over the next line, whatever it holds, and gives its text.
  std::optional<std::string_view> next_text();

  std::int64_t fields() const { return field_count_; }
  std::string_view field(int position) const { return fields_[position]; }
  /// The whole line, without its end.
  std::string_view text() const { return line_text_; }
  std::int64_t line() const { return line_; }
  /// Fails unless the line has `count` fields. `what` names them.
  void expect_fields(std::int64_t count, std::string_view what) const {
    if (field_count_ != count) fail("{}", mismatch(count, what));
  }
  /// Says that the line's fields are not the `count` that `what` names.
  std::string mismatch(std::int64_t count, std::string_view what) const;

  /// A field as a float, double, int32_t or int64_t, rounded once.
  template <class T>
  T number(int position) const;
  /// A field that must be a whole number from `lowest` to `highest`.
  std::int64_t whole(int position, std::string_view what, std::int64_t lowest,
                     std::int64_t highest) const;
  /// A field that counts one of `length` rows or columns from 1. The result counts from 0.
  std::int64_t index(int position, std::string_view what, std::int64_t length) const;

  const std::string& name() const { return name_; }
  std::int64_t remaining_bytes() const { return static_cast<std::int64_t>(text_.size() - next_); }

  /// Throws an InputError that starts with the file and the line last moved to.
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) const {
    fail_at(line_, message, std::forward<Args>(args)...);
  }
  template <class... Args>
  [[noreturn]] void fail_at(std::int64_t line, fmt::format_string<Args...> message,
                            Args&&... args) const {
    detail::fail("{}:{}: {}", name_, line, fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  bool advance(bool skip_comments);
  void split_line(bool skip_comments);
  void pass_line_end(const char* at);
  void add_field();
  /// Fails for a field that is not what was `expected`.
  [[noreturn]] void fail_field(int position, std::string_view expected) const;

  std::string name_;
  std::string text_;
  std::size_t next_ = 0;
  std::int64_t lines_read_ = 0;
  std::int64_t line_ = 1;
  std::string_view line_text_;
  /// The first `field_count_` are the line's.
  std::vector<std::string_view> fields_;
  std::int64_t field_count_ = 0;
  /// The line's own, or 0 for blanks.
  char divider_ = 0;
  char fixed_divider_ = 0;
};

}  // namespace topos::io
