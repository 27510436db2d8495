#include <cmath>
#include <limits>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/io/files.hpp"
#include "tests/support/data.hpp"
#include "topos/model.hpp"

namespace topos::io {
namespace {

using test::thrown;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::StartsWith;

class TextFormats : public testing::Test {
 protected:
  std::string mtx(const std::string& kind, const std::string& body) {
    return scratch.write("a.mtx", "%%MatrixMarket matrix " + kind + "\n" + body);
  }
  std::string real(const std::string& body) { return mtx("coordinate real general", body); }
  std::string tsv(const std::string& text) { return scratch.write("a.tsv", text); }

  static std::vector<float> dense(const std::string& file) {
    return load_tensor(file).to_vector<float>();
  }

  template <class T>
  T number(const std::string& text) {
    return load_tensor(tsv("1\t1\t" + text), {.dtype = kDTypeOf<T>}).template item<T>();
  }

  /// The message of a failed load, from the colon after the file's name.
  static std::string refusal(const std::string& file, const TextOptions& options = {}) {
    const std::string message = thrown([&] { load_sparse(file, options); });
    return message.starts_with(file) ? message.substr(file.size()) : "no file in: " + message;
  }

  test::Scratch scratch;
};

TEST_F(TextFormats, SortsEachRowAndKeepsZerosAndRepeatsInFileOrder) {
  const SparseTensor matrix = load_sparse(real("3 4 5\n3 2 7\n1 4 0\n3 1 5\n3 2 6\n1 1 9\n"));
  EXPECT_EQ(matrix.shape(), (Shape{3, 4}));
  EXPECT_EQ(std::vector(matrix.offsets().begin(), matrix.offsets().end()),
            (std::vector<std::int64_t>{0, 2, 2, 5}));
  EXPECT_EQ(std::vector(matrix.columns().begin(), matrix.columns().end()),
            (std::vector<std::int32_t>{0, 3, 0, 1, 1}));
  EXPECT_THAT(matrix.values().to_vector<float>(), ElementsAreArray({9, 0, 5, 7, 6}));
}

TEST_F(TextFormats, RepeatedEntriesAddUp) {
  const std::string file = real("1 1 4\n1 1 4\n1 1 3\n1 1 2\n1 1 1\n");
  EXPECT_THAT(dense(file), ElementsAreArray({10}));
  EXPECT_EQ(matmul(load_sparse(file), tensor<float>({1}, {1})).item<float>(), 10);
}

TEST_F(TextFormats, ALowerTriangleOfTenEntriesGivesSixteen) {
  const std::string file =
      mtx("coordinate integer symmetric",
          "4 4 10\n1 1 1\n2 1 2\n3 1 3\n4 1 4\n2 2 5\n3 2 6\n4 2 7\n3 3 8\n4 3 9\n4 4 10\n");
  EXPECT_EQ(load_sparse(file).entries(), 16);
  EXPECT_THAT(dense(file), ElementsAreArray({1, 2, 3, 4, 2, 5, 6, 7, 3, 6, 8, 9, 4, 7, 9, 10}));
}

TEST_F(TextFormats, ReadsEveryLayoutFieldAndSymmetry) {
  EXPECT_THAT(dense(mtx("coordinate pattern general", "2 2 1\n1 2\n")),
              ElementsAreArray({0, 1, 0, 0}));
  EXPECT_THAT(dense(mtx("coordinate pattern symmetric", "2 2 1\n1 2\n")),
              ElementsAreArray({0, 1, 1, 0}));
  EXPECT_THAT(dense(mtx("coordinate real skew-symmetric", "2 2 2\n2 1 3\n1 1 0\n")),
              ElementsAreArray({0, -3, 3, 0}));
  EXPECT_THAT(dense(mtx("array real general", "2 3\n1\n2\n3\n4\n5\n6\n")),
              ElementsAreArray({1, 3, 5, 2, 4, 6}));
  EXPECT_THAT(dense(mtx("array integer symmetric", "3 3\n1\n2\n3\n4\n5\n6\n")),
              ElementsAreArray({1, 2, 3, 2, 4, 5, 3, 5, 6}));
  EXPECT_THAT(dense(mtx("array real skew-symmetric", "3 3\n1\n2\n3\n")),
              ElementsAreArray({0, -1, -2, 1, 0, -3, 2, 3, 0}));
  EXPECT_THAT(dense(mtx("coordinate real hermitian", "2 2 1\n2 1 3\n")),
              ElementsAreArray({0, 3, 3, 0}));
  EXPECT_THAT(dense(mtx("array integer Hermitian", "2 2\n1\n2\n3\n")),
              ElementsAreArray({1, 2, 2, 3}));
  EXPECT_EQ(load_sparse(real("1 0 0\n")).shape(), (Shape{1, 0}));
  EXPECT_EQ(load_tensor(mtx("array real skew-symmetric", "0 0\n")).shape(), (Shape{0, 0}));
}

TEST_F(TextFormats, TakesFilesAsEditorsSaveThem) {
  const std::vector<std::string> lines{"\xEF\xBB\xBF%%MATRIXMARKET Matrix COORDINATE Real GENERAL ",
                                       "% caf\xC3\xA9",
                                       "",
                                       " 1\t2  2",
                                       "1 1 5 % five",
                                       " \t",
                                       "%",
                                       "1 2 6"};
  for (const char* end : {"\n", "\r\n", "\r"}) {
    const std::string text = fmt::to_string(fmt::join(lines, end));
    EXPECT_THAT(dense(scratch.write("A.MTX", text)), ElementsAreArray({5, 6}));
    EXPECT_THAT(refusal(scratch.write("b.mtx", text + "x")), StartsWith(":8: "));
  }
}

TEST_F(TextFormats, ReadsNumbersAsCAndFortranWriteThem) {
  for (const char* text : {".0625", "+0.0625", "6.25E-02", "6.25d-2", "+.625D-01", "625.-004"}) {
    EXPECT_EQ(number<float>(text), 0.0625F) << text;
  }
  EXPECT_THAT(dense(tsv("\"1\"\t\"2\"\t\"-0.5\"\n")), ElementsAreArray<double>({0, -0.5}));
  EXPECT_TRUE(std::isnan(number<float>("NaN")));
  EXPECT_EQ(number<float>("+Inf"), std::numeric_limits<float>::infinity());
  EXPECT_EQ(number<double>("-infinity"), -std::numeric_limits<double>::infinity());
  EXPECT_EQ(number<float>("1e-45"), std::numeric_limits<float>::denorm_min());
  EXPECT_EQ(number<float>("1e-60"), 0);
  EXPECT_TRUE(std::signbit(number<float>("-1e-60")));
  EXPECT_TRUE(std::signbit(number<float>("-0")));
  EXPECT_EQ(number<std::int64_t>("9007199254740993"), 9007199254740993);
  EXPECT_EQ(number<std::int32_t>("-2147483648"), std::numeric_limits<std::int32_t>::min());
  EXPECT_EQ(number<std::int32_t>("1.2e1"), 12);
}

TEST_F(TextFormats, RoundsOnceToTheWantedDtype) {
  // Just above the midpoint of 1 and the next float. As a double it is the midpoint itself.
  const std::string text = "1.000000059604644775390625000000001";
  EXPECT_EQ(number<float>(text), std::nextafter(1.0F, 2.0F));
  EXPECT_EQ(static_cast<float>(number<double>(text)), 1.0F);
}

TEST_F(TextFormats, RefusesWhatIsNotANumberOfTheDtype) {
  for (const std::string text : {"1e39", "0x10", "1.5f", "+-1", "1-2", "2024-123", "e5"}) {
    EXPECT_EQ(refusal(tsv("1\t1\t" + text)),
              ":1: expected a number that f32 can hold, found \"" + text + "\"");
  }
  EXPECT_THAT(refusal(tsv("1 1 1.5"), {.dtype = DType::i32}), HasSubstr("that i32 can hold"));
  EXPECT_THAT(refusal(tsv("1 1 2147483648"), {.dtype = DType::i32}), HasSubstr("i32 can hold"));
  EXPECT_THAT(refusal(tsv("1 1 1"), {.dtype = DType::f16}), HasSubstr("not as f16"));
  EXPECT_THAT(refusal(tsv("1 1 \x1b[2J\xff")), HasSubstr("\"\\x1b[2J\\xff\""));
}

TEST_F(TextFormats, RefusesBannersByName) {
  EXPECT_THAT(refusal(mtx("array complex general", "1 1\n1 2\n")),
              StartsWith(":1: complex matrices are not supported"));
  EXPECT_THAT(refusal(mtx("array complex Hermitian", "")), StartsWith(":1: complex matrices"));
  EXPECT_THAT(refusal(mtx("sparse real general", "")), HasSubstr("found \"sparse\""));
  EXPECT_THAT(refusal(mtx("array pattern general", "")), HasSubstr("a pattern has no values"));
  EXPECT_THAT(refusal(mtx("coordinate real", "")), HasSubstr("found 4 fields"));
  EXPECT_THAT(refusal(scratch.write("b.mtx", "1 1 1\n1 1 1\n")),
              StartsWith(":1: expected a banner"));
  EXPECT_THAT(refusal(scratch.write("b.mtx", "")), HasSubstr("an empty file"));
  EXPECT_THAT(refusal(scratch.write("b.mtx", {"%\0%\0", 4})), HasSubstr("UTF-16"));
}

TEST_F(TextFormats, RefusesEntriesThatContradictTheHeader) {
  EXPECT_EQ(refusal(real("2 2 2\n1 1 1\n")),
            ":3: the header announces 2 entries, but the file ends after 1");
  EXPECT_EQ(refusal(real("2 2 1\n1 1 1\n\n2 2 1\n")),
            ":5: the header announces 1 entries, found more");
  EXPECT_EQ(refusal(real("2 2 1\n0 1 1\n")),
            ":3: expected a row from 1 to 2, found 0; if the file's indices are 0-based, add 1 to "
            "each");
  EXPECT_EQ(refusal(real("2 2 1\n1 3 1\n")), ":3: expected a column from 1 to 2, found \"3\"");
  EXPECT_EQ(refusal(real("2 2 0\n"), {.columns = 3}), ":2: expected 3 columns, found 2");
  EXPECT_THAT(refusal(real("")), HasSubstr("found the end of the file"));
  EXPECT_THAT(refusal(mtx("coordinate real symmetric", "2 3 0\n")), HasSubstr("square"));
  EXPECT_THAT(refusal(mtx("coordinate real symmetric", "2 2 2\n2 1 1\n1 2 1\n")),
              StartsWith(":4: expected one triangle"));
  EXPECT_THAT(refusal(mtx("coordinate real skew-symmetric", "2 2 1\n1 1 1\n")),
              StartsWith(":3: expected 0 on the diagonal"));
  EXPECT_THAT(refusal(mtx("coordinate integer skew-symmetric", "2 2 1\n2 1 -2147483648\n"),
                      {.dtype = DType::i32}),
              StartsWith(":3: i32 cannot hold the negative"));
}

TEST_F(TextFormats, HugeAnnouncedSizesAreRefusedNotAllocated) {
  EXPECT_THAT(refusal(real("2 2 9000000000000000000\n1 1 1\n")), HasSubstr("ends after 1"));
  EXPECT_THAT(refusal(mtx("array real general", "2000000000 2000000000\n1\n")),
              HasSubstr("ends after 1"));
  EXPECT_THAT(refusal(real("2147483648 1 0\n")), HasSubstr("from 0 to 2147483647"));
  EXPECT_THAT(refusal(real("2000000000 1 0\n")), HasSubstr("may have sides up to"));
  EXPECT_THAT(refusal(tsv("1\t2000000000\t1\n")), HasSubstr("may have sides up to"));
  EXPECT_THAT(thrown([&] { dense(tsv("1000000 1000000 1")); }), HasSubstr("the limit is"));
}

TEST_F(TextFormats, TsvEndsAtItsHighestIndexUnlessGivenASize) {
  const std::string file = tsv("# from savetxt\n2.0e+00\t1\t5\n1\t2\t0.5\n");
  EXPECT_THAT(dense(file), ElementsAreArray<double>({0, 0.5, 5, 0}));
  EXPECT_EQ(load_sparse(file, {.rows = 3, .columns = 7}).shape(), (Shape{3, 7}));
  EXPECT_EQ(refusal(file, {.columns = 1}), ":3: expected a column from 1 to 1, found \"2\"");
}

TEST_F(TextFormats, TakesTablesAsSpreadsheetsAndScriptsSaveThem) {
  for (const char* text :
       {"1,2,0.5\n2,1,5\n", "1, 2, 0.5 # half\n2 ,1 ,5\n", "1;2;.5;\n;;\n2;1;5;;",
        "ROW\tCOLUMN\tVALUE\n1\t2\t0.5\n2\t1\t5\n",
        "My weights,,\n\"\",\"\"\n\"from, i\",to j,w\n\"1\",\"2\",\"0.5\"\n2,1,5"}) {
    EXPECT_THAT(dense(tsv(text)), ElementsAreArray<double>({0, 0.5, 5, 0})) << text;
  }
  EXPECT_THAT(dense(real("1,2,1\n1,2,0.5\n")), ElementsAreArray<double>({0, 0.5}));
}

TEST_F(TextFormats, AnAmbiguousFileIsRefusedWithItsCause) {
  for (const char* text : {"1\t1\t0,5", "1;1;0,5", "1,1,0,5", "1,1,\"0,5\"", "1 1 1.234,5",
                           "1,0\t1,0\t0,5", "1,024\t1\t5"}) {
    EXPECT_THAT(refusal(tsv(text)), HasSubstr("no decimal comma")) << text;
  }
  EXPECT_THAT(refusal(mtx("array real general", "1 1\n0,5\n")), HasSubstr("no decimal comma"));
  EXPECT_THAT(refusal(tsv("1\t1\t1\n1\t0\t1\n")), HasSubstr("0-based"));
}

TEST_F(TextFormats, TsvErrorsGiveTheLineAndTheCause) {
  EXPECT_EQ(refusal(tsv("1\t1\t1\n2\t2\n")),
            ":2: expected a row, a column and a value, found 2 fields");
  EXPECT_THAT(refusal(tsv("1|1|1\n")), HasSubstr("found 1 field: \"1|1|1\""));
  EXPECT_THAT(refusal(tsv("1,,1\n")), StartsWith(":1: expected a column from 1"));
  EXPECT_THAT(refusal(tsv("l\t1\t1\n")), StartsWith(":1: expected a row from 1"));
  EXPECT_THAT(refusal(tsv("1\t1\t1\nrow\tcolumn\tvalue\n")), StartsWith(":2: expected a row"));
  EXPECT_THAT(refusal(tsv("1.5\t1\t1\n")), StartsWith(":1: expected a row from 1"));
  EXPECT_THAT(refusal(tsv("")), HasSubstr("no entries"));
  EXPECT_THAT(refusal(scratch / "absent.tsv"), StartsWith(": cannot read: "));
  EXPECT_THAT(refusal(scratch.write("a.txt", "1,1,1")), HasSubstr("found \".txt\""));
}

}  // namespace
}  // namespace topos::io
