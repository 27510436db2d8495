// NIST's Matrix Market exchange format.

#include <algorithm>

#include "io/formats/file.hpp"
#include "io/formats/matrix.hpp"

namespace topos::io {

namespace {

enum class Symmetry : std::uint8_t { general, symmetric, skew };

struct Header {
  /// Every value is listed, column by column, without its position.
  bool array = false;
  /// Positions are listed without values, and each holds 1.
  bool pattern = false;
  Symmetry symmetry = Symmetry::general;
  std::int64_t height = 0;
  std::int64_t width = 0;
  /// The lines of data that follow.
  std::int64_t listed = 0;
};

/// The banner's word at `position`, in lower case, which must be one of `choices`.
std::string banner_word(const Lines& lines, int position,
                        std::initializer_list<std::string_view> choices) {
  std::string word = lower_case(lines.field(position));
  if (word == "complex") {
    lines.fail("{} matrices are not supported; expected one of {}", word, fmt::join(choices, ", "));
  }
  if (std::ranges::find(choices, word) == choices.end()) {
    lines.fail("expected {}{} in the banner, found {}", choices.size() > 1 ? "one of " : "",
               fmt::join(choices, ", "), excerpt(lines.field(position)));
  }
  return word;
}

Header read_banner(Lines& lines) {
  constexpr std::string_view kExpected =
      "a banner such as \"%%MatrixMarket matrix coordinate real general\"";
  if (!lines.next_with_comments()) lines.fail("expected {}, found an empty file", kExpected);
  if (const std::string first = lower_case(lines.field(0));
      first != "%%matrixmarket" && first != "%matrixmarket") {
    lines.fail("expected {}, found {}", kExpected, excerpt(lines.field(0)));
  }
  lines.expect_fields(5, kExpected);
  banner_word(lines, 1, {"matrix"});

  Header header;
  header.array = banner_word(lines, 2, {"coordinate", "array"}) == "array";
  header.pattern =
      banner_word(lines, 3, {"real", "double", "integer", "unsigned-integer", "pattern"}) ==
      "pattern";
  const std::string symmetry =
      banner_word(lines, 4, {"general", "symmetric", "skew-symmetric", "hermitian"});
  // A real number is its own conjugate.
  if (symmetry == "symmetric" || symmetry == "hermitian") header.symmetry = Symmetry::symmetric;
  if (symmetry == "skew-symmetric") header.symmetry = Symmetry::skew;
  if (header.pattern && (header.array || header.symmetry == Symmetry::skew)) {
    lines.fail("a pattern has no values, so it can be neither an array nor skew-symmetric");
  }
  return header;
}

/// The first row that an array lists in `column`.
std::int64_t first_listed_row(const Header& header, std::int64_t column) {
  if (header.symmetry == Symmetry::general) return 0;
  return header.symmetry == Symmetry::symmetric ? column : column + 1;
}

void read_size(Lines& lines, const TextOptions& options, Header& header) {
  const std::string_view expected =
      header.array ? "the numbers of rows and columns" : "the numbers of rows, columns and entries";
  if (!lines.next()) lines.fail("expected {} next, found the end of the file", expected);
  lines.expect_fields(header.array ? 2 : 3, expected);
  const std::int64_t height = header.height = lines.whole(0, "a number of rows", 0, kLongestSide);
  const std::int64_t width = header.width = lines.whole(1, "a number of columns", 0, kLongestSide);
  check_size(fmt::format("{}:{}", lines.name(), lines.line()), height, width, options);
  if (header.symmetry != Symmetry::general && height != width) {
    lines.fail("a symmetric or skew-symmetric matrix must be square, found {} x {}", height, width);
  }

  if (!header.array) {
    header.listed =
        lines.whole(2, "a number of entries", 0, std::numeric_limits<std::int64_t>::max());
  } else if (header.symmetry == Symmetry::general) {
    header.listed = height * width;
  } else {
    const std::int64_t longest_column = height - first_listed_row(header, 0);
    header.listed = longest_column * (longest_column + 1) / 2;
  }
}

/// Reads the lines of data that follow the header.
class Body {
 public:
  Body(Lines& lines, const Header& header, DType dtype)
      : lines_(lines),
        header_(header),
        entries_(lines.name(), dtype),
        row_(first_listed_row(header, 0)) {}

  FileMatrix read() {
    // The header is not trusted with memory: each line takes at least a digit and a line end.
    const std::int64_t possible = std::min(header_.listed, lines_.remaining_bytes() / 2 + 1);
    entries_.reserve(header_.symmetry == Symmetry::general ? possible : 2 * possible);
    for (std::int64_t found = 0; found < header_.listed; ++found) {
      if (!lines_.next()) {
        lines_.fail("the header announces {} entries, but the file ends after {}", header_.listed,
                    found);
      }
      if (header_.array) {
        read_array_value();
      } else {
        read_coordinate_entry();
      }
    }
    if (lines_.next()) lines_.fail("the header announces {} entries, found more", header_.listed);
    return entries_.compress(header_.height, header_.width);
  }

 private:
  void read_array_value() {
    lines_.expect_fields(1, "one value");
    if (row_ == header_.height) row_ = first_listed_row(header_, ++column_);
    entries_.add(row_, column_, lines_, 0);
    mirror(row_, column_);
    ++row_;
  }

  void read_coordinate_entry() {
    if (header_.pattern) {
      lines_.expect_fields(2, "a row and a column");
    } else {
      lines_.expect_fields(3, "a row, a column and a value");
    }
    const std::int64_t row = lines_.index(0, "a row", header_.height);
    const std::int64_t column = lines_.index(1, "a column", header_.width);
    if (header_.pattern) {
      entries_.add_one(row, column);
    } else {
      entries_.add(row, column, lines_, 2);
    }
    mirror(row, column);
  }

  void mirror(std::int64_t row, std::int64_t column) {
    if (header_.symmetry == Symmetry::general) return;
    const bool skew = header_.symmetry == Symmetry::skew;
    if (row == column) {
      if (skew && lines_.number<double>(2) != 0) {
        lines_.fail("expected 0 on the diagonal of a skew-symmetric matrix, found {}",
                    excerpt(lines_.field(2)));
      }
      return;
    }
    // Mirroring a file that lists both triangles would double it.
    (row > column ? has_lower_ : has_upper_) = true;
    if (has_lower_ && has_upper_) {
      lines_.fail(
          "expected one triangle, found entries on both sides of the diagonal; if the file lists "
          "the whole matrix, its banner should say \"general\"");
    }
    entries_.mirror_last(lines_, skew);
  }

  Lines& lines_;
  Header header_;
  Entries entries_;
  /// Where an array's next value goes.
  std::int64_t row_;
  std::int64_t column_ = 0;
  bool has_lower_ = false;
  bool has_upper_ = false;
};

}  // namespace

FileMatrix read_matrix_market(Lines& lines, const TextOptions& options) {
  Header header = read_banner(lines);
  read_size(lines, options, header);
  return Body(lines, header, options.dtype.value_or(DType::f32)).read();
}

}  // namespace topos::io
