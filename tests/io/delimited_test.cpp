#include <gmock/gmock.h>

#include "tests/io/files.hpp"
#include "tests/support/data.hpp"
#include "topos/model.hpp"

namespace topos::io {
namespace {

using test::doubles;
using test::thrown;
using testing::ElementsAreArray;
using testing::HasSubstr;

class DelimitedText : public testing::Test {
 protected:
  std::string tsv(const std::string& text) { return scratch.write("a.tsv", text); }
  std::string csv(const std::string& text) { return scratch.write("a.csv", text); }

  static void expect_matrix(const Source& source, const Shape& shape,
                            const std::vector<double>& values, const TextOptions& options = {}) {
    const Tensor found = load_tensor(source, options);
    EXPECT_EQ(found.shape(), shape);
    EXPECT_EQ(doubles(found), values);
  }
  static std::string refusal(const Source& source) {
    return thrown([&] { load_tensor(source); });
  }

  test::Scratch scratch;
};

TEST_F(DelimitedText, AHeadingGivesTheOrderInAnyUsualSpelling) {
  for (const std::string heading : {"col\trow\tvalue",
                                    "COLUMN ROW WEIGHT",
                                    "j\ti\tv",
                                    "j\ti\tx",
                                    "c,r,v",
                                    "v u w",
                                    "to\tfrom\tweight",
                                    "target;source;weight",
                                    "dst\tsrc\tw",
                                    "output\tinput\tweight",
                                    "Column index\tRow index\tValue",
                                    "colIdx,rowIdx,val",
                                    "\"col_ind\",\"row_ind\",\"data\"",
                                    "# col\trow\tvalue",
                                    "%col,row,value",
                                    "col\t\trow\t\tvalue",
                                    "post pre weight",
                                    "cidx\tridx\tval",
                                    "colname\trowname\tvalue",
                                    "colval\trowval\tnzval",
                                    "# format: col row value",
                                    "# data: column index (1-based), row index (1-based), value",
                                    "Layer 1\ncol\trow\tvalue\n-\t-\t-"}) {
    SCOPED_TRACE(heading);
    expect_matrix(tsv(heading + "\n3\t1\t5\n1\t2\t7\n"), {2, 3}, {0, 0, 5, 7, 0, 0});
  }
  expect_matrix(tsv("value\tcol\trow\n5\t3\t1\n7\t1\t2\n"), {2, 3}, {0, 0, 5, 7, 0, 0});
  expect_matrix(tsv("note\tcol\trow\tvalue\tby\nan edge\t3\t1\t5\tme\n\t1\t2\t7\n"), {2, 3},
                {0, 0, 5, 7, 0, 0});
}

TEST_F(DelimitedText, WordsThatNameNoOrderLeaveTheUsualOne) {
  for (const std::string heading :
       {"a\tb\tc", "x\ty\tvalue", "col1,col2,col3", "V1 V2 V3", "Exported from Excel",
        "# values by row and column", "% weights from input to output", "# rows cols nnz",
        "Rows and columns", "Output layer weights", "Input data file", "# output from Excel",
        "# Data exported from MATLAB, rows ascending, columns ascending",
        "# Columns are outputs, rows are inputs, values are weights",
        "Output of our own generator, input seed 7, weights as exported"}) {
    SCOPED_TRACE(heading);
    expect_matrix(tsv(heading + "\n1\t3\t5\n2\t1\t7\n"), {2, 3}, {0, 0, 5, 7, 0, 0});
  }
}

TEST_F(DelimitedText, AnOrderThatIsOnlyHintedAtIsRefused) {
  for (const std::string heading :
       {"weight\ta\tb", "col,x,value", "col index row index value", "# col row", "# j i a",
        "Output from Excel", "# output from data", "# weights, row-major, column-sorted"})
    EXPECT_THAT(refusal(tsv(heading + "\n3\t1\t5\n")), HasSubstr("a.tsv:1: the heading"))
        << heading;
}

TEST_F(DelimitedText, ALineThatStatesTheSizeIsNotTakenForAnEntry) {
  EXPECT_THAT(refusal(tsv("% a\n3\t4\t2\n1\t1\t5\n3\t2\t7\n")),
              HasSubstr(":2: the line seems to state the size, 3 x 4, and the count of 2 entries"));
  EXPECT_THAT(refusal(tsv("3\t4\n1\t1\t5\n")), HasSubstr("delete the line if it is a size"));
  EXPECT_THAT(refusal(tsv("%%MatrixMarket matrix coordinate real symmetric\n2 2 0\n")),
              HasSubstr("it is a Matrix Market file"));
  expect_matrix(tsv("1\t2\t1\n2\t1\t5\n"), {2, 2}, {0, 1, 5, 0});
}

TEST_F(DelimitedText, ReadsTablesAsNumpyPandasRAndSpreadsheetsSaveThem) {
  for (const char* text :
       {"1.5,0,-2\n0,4,0.25\n", "# a,b,c\n1.5e+00 0 -2\n0 4 2.5e-01", "1.5\t0\t-2\n0\t4\t.25\n",
        "sep=;\r\nsepal length;b;c\r\n1.5;0;-2\r\n0;4;0.25\r\n;;\r\n",
        "0,1,2\n1.5,0.0,-2.0\n0.0,4.0,0.25\n", ",0,1,2\n0,1.5,0,-2\n1,0,4,0.25\n",
        "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",1.5,0,-2\n\"2\",0,4,0.25\n",
        ",a,b,c\nrow one,1.5,0,-2\nrow two,0,4,0.25\n", "a,b,c\n,kg,m\n1.5,0,-2\n0,4,0.25\n"}) {
    SCOPED_TRACE(text);
    expect_matrix(csv(text), {2, 3}, {1.5, 0, -2, 0, 4, 0.25});
  }
  expect_matrix(csv("a,kind,b\n1.5,cat,2\n3,big dog,4\n"), {2, 2}, {1.5, 2, 3, 4});
  expect_matrix(csv("a,note,b\n1.5,,2\n3,odd,4\n"), {2, 2}, {1.5, 2, 3, 4});
  expect_matrix(csv("0\n7\n2.5\n"), {3, 1}, {0, 7, 2.5});
  expect_matrix(csv(",0\n0,1.5\n1,2\n"), {2, 1}, {1.5, 2});
  expect_matrix(csv("0,1\n1,0\n"), {2, 2}, {0, 1, 1, 0});
  expect_matrix(csv("0,1,2\n3,4,5\n"), {2, 3}, {0, 1, 2, 3, 4, 5});
  expect_matrix(csv("label\n0\n1\n"), {2, 1}, {0, 1});
  EXPECT_EQ(load_sparse(csv("1.5,0\n0,0\n")).entries(), 1);
  EXPECT_EQ(load_sparse(csv("1.5,0\n0,0\n")).shape(), (Shape{2, 2}));
}

TEST_F(DelimitedText, RsRowNamesAreNoColumn) {
  for (const char* text : {"\"a\",\"b\"\n\"1\",1.5,2\n\"2\",3,4\n", "\"1.5\",2\n\"3\",4\n",
                           "\"a\" \"b\"\n\"x\" 1.5 2\n\"y\" 3 4\n", "\"1.5\",\"2\"\n\"3\",\"4\"\n",
                           "\"a\",\"b\"\n\"1.5\",2\n\"3\",4\n"}) {
    SCOPED_TRACE(text);
    expect_matrix(csv(text), {2, 2}, {1.5, 2, 3, 4});
  }
  expect_matrix(csv("a,b\nx,1.5,2\ny,3,4\n"), {2, 2}, {1.5, 2, 3, 4});
  expect_matrix(csv("a,b,\n1.5,2,x\n3,4,y\n"), {2, 2}, {1.5, 2, 3, 4});
  const std::string unquoted = csv("a,b,c\n1,0.5,2,2\n2,3,4,4\n");
  expect_matrix(unquoted, {2, 4}, {1, 0.5, 2, 2, 2, 3, 4, 4}, {.columns = 4});
  EXPECT_THAT(refusal(unquoted), HasSubstr("the first column has no name"));
  EXPECT_THAT(refusal(csv("\"1\",1.5\n\"2\",3\n")), HasSubstr("the first column has no name"));
  EXPECT_THAT(refusal(csv("Title\n\"1,5\",2\n")), HasSubstr("no decimal comma"));
  for (const char* text :
       {"\"1\",\"2\",0.5\n\"2\",\"1\",4\n", "\"i\",\"j\",\"x\"\n\"1\",1,2,0.5\n\"2\",2,1,4\n"})
    EXPECT_THAT(doubles(load_sparse(csv(text)).values()), ElementsAreArray<double>({0.5, 4}))
        << text;
  expect_matrix(csv("Title\n0,1.5\n1,2\n"), {2, 2}, {0, 1.5, 1, 2});
  expect_matrix(csv("\"a\" \"kind\"\n\"1\" 1.5 \"cat\"\n\"2\" 2 \"dog\"\n"), {2, 1}, {1.5, 2});
  EXPECT_THAT(refusal(csv("name,value\nx,NA\ny,2\nz,3\n")), HasSubstr(":2: expected a number"));
  expect_matrix(csv("name,value\nx,1.5\ny,2\n"), {2, 1}, {1.5, 2});
}

TEST_F(DelimitedText, AHeadingOfYearsIsNotTakenForARow) {
  const std::string rows = "0.5,1.5,2\n3.5,4,5.5\n6.5,7.5,8.5\n";
  EXPECT_THAT(refusal(csv("2019,2020,2021\n" + rows)), HasSubstr(":1: the line may number the"));
  EXPECT_EQ(load_tensor({csv("2019,2020,2021\n" + rows), Format::table}).shape(), (Shape{4, 3}));
  EXPECT_THAT(refusal(csv("2019,2020\n0.5,1.5\n")), HasSubstr(":1: the line may number the"));
  EXPECT_EQ(load_tensor(csv("2019,2020,2021\n" + rows), {.rows = 3}).shape(), (Shape{3, 3}));
  for (const char* top : {"# sales by year\n2019,2020,2021\n", "Sales by year\n2019,2020,2021\n"})
    EXPECT_THAT(refusal(csv(top + rows)), HasSubstr("may number"));
  EXPECT_THAT(refusal(csv(",3,7\n" + rows)), HasSubstr(":1: the line may name the columns"));
  expect_matrix(csv("1,2,3\n2,1,5\n2,2,1\n"), {2, 2}, {0, 3, 5, 1}, {.rows = 2, .columns = 2});
  expect_matrix(csv(",2019,2020\nx,0.5,1.5\n"), {1, 2}, {0.5, 1.5});
  EXPECT_EQ(load_tensor(csv("# x,y,z\n1,2,3\n" + rows)).shape(), (Shape{4, 3}));
  EXPECT_EQ(load_tensor(csv("7,3,9\n" + rows)).shape(), (Shape{4, 3}));
  EXPECT_EQ(load_sparse(csv("1,2,3\n2,1,0.5\n2,2,0.5\n3,1,0.5\n")).entries(), 4);
}

TEST_F(DelimitedText, ALabelledTableMayHaveNumbersAsItsColumnsNames) {
  for (const char* text :
       {",1,2\na,0.5,1\nb,2,3\n", ",1,2\n2020-01-01,0.5,1\n18-24,2,3\n",
        ",400.0,401.0\ns1,0.5,1\ns2,2,3\n", ",1850,1900\n0,0.5,1\n1,2,3\n",
        "\"\",\"1\",\"2\"\n\"1\",0.5,1\n\"2\",2,3\n", "\t2019\t2020\nx\t0.5\t1\ny\t2\t3\n"}) {
    SCOPED_TRACE(text);
    expect_matrix(csv(text), {2, 2}, {0.5, 1, 2, 3});
  }
  expect_matrix(csv(",2020\nx,1\ny,2\n"), {2, 1}, {1, 2});
  expect_matrix(csv(",0\n0,1.5\n2,2.5\n"), {2, 1}, {1.5, 2.5});
  expect_matrix(csv(",0.5,1,1.5,2\nx,1,2,3,4\n"), {1, 4}, {1, 2, 3, 4});
  expect_matrix(csv("a,b\n,1,2\nx,3,4\n"), {2, 2}, {1, 2, 3, 4}, {.rows = 2});
  for (const std::string title : {"Sales by region, in EUR\n", "# Sales, by region, in EUR\n"})
    expect_matrix(csv(title + ",2019,2020\nNorth,1.5,2.5\n"), {1, 2}, {1.5, 2.5});
  EXPECT_THAT(thrown([&] { load_sparse(csv("2019,2020,2021\n0.5,1.5,2.5\n")); }),
              HasSubstr("may number"));
  for (const char* text : {",3,7\n10,0.5,1\n20,2,3\n", ",400.5,300\na,0.5,1\nb,2,3\n"}) {
    EXPECT_THAT(refusal(csv(text)), HasSubstr("a row whose first value is missing")) << text;
    expect_matrix(csv(text), {2, 2}, {0.5, 1, 2, 3}, {.rows = 2});
  }
  for (const char* text : {",3,7\nNA,0.5,1\n", ",0\n3,4\n", "a,b\n,1,2\nx,3,4\n",
                           "# t,a,b\n,1,2\n0,3,4\n", ",1,2\n<0.1,3,4\n", ",1,2\n$1.50,3,4\n",
                           ",1,2\n1 000,3,4\n", ";1;2\n0,5;3;4\n", ",1,2\n#DIV/0!,3,4\n",
                           ",0.37\nb,0.52\n", ",0.37,0.41\nb,0.52,0.6\n", ",0\n0,1.5\n2.5,3.5\n"})
    EXPECT_THAT(refusal(csv(text)), HasSubstr("a row whose first value is missing")) << text;
  EXPECT_EQ(
      load_sparse(csv("1,2,3\n2.0,1.0,0.5\n2.0,2.0,1.5\n"), {.rows = 2, .columns = 2}).entries(),
      3);
}

TEST_F(DelimitedText, DecimalCommasAreNotTakenForASecondColumn) {
  for (const char* text : {"Wert\n3,5\n1,25\n", "3,5\n1,05\n", "-0,5\n1,25\n"})
    EXPECT_THAT(refusal(csv(text)), HasSubstr("one column with decimal commas")) << text;
  expect_matrix(csv("a,b\n3,5\n1,05\n"), {2, 2}, {3, 5, 1, 5});
  expect_matrix(csv("Results\n3,5\n1,2.5\n"), {2, 2}, {3, 5, 1, 2.5});
}

TEST_F(DelimitedText, ARowIsNotTakenForAGapATitleOrAComment) {
  for (const char* text :
       {"1.5,2\n,\n3,4\n", ",\n1.5,2\n", "a,b\n,\n1.5,2\n", ",a,b\nw,,\nx,1.5,2\n",
        "a,b,c\n,NA,NA\n1,2.5,3\n", "name,a,b\nw,NA,NA\nx,1.5,2\n", ",a,b\nw,1.5,\nx,1.5,2\n"})
    EXPECT_THAT(refusal(csv(text)), HasSubstr("a row whose values are missing")) << text;
  for (const char* text : {"name,a,b\n#1,3,4\nx,1.5,2\n", "name,a,b\nx,1.5,2\n#cats,3,4\n"})
    EXPECT_THAT(refusal(csv(text)), HasSubstr("a row whose label needs quotes")) << text;
  EXPECT_THAT(refusal(csv(",a\nx,1\ny,2\nTotal,3\n")), HasSubstr(":4: the line may add up"));
  expect_matrix(csv("1.5,2\n,\n3,4\n"), {2, 2}, {1.5, 2, 3, 4}, {.rows = 2});
  for (const char* text : {"Title,\n,\na,b\n1.5,2\n\n#5,6\n3,4\n", "Title,\n,\n1.5,2\n3,4\n",
                           "t,x\ns,m/s2\n1.5,2\n3,4\n", "Title,Test\n,\nx,y\n1.5,2\n3,4\n",
                           ",A,A\n,x1,x2\n0,1.5,2\n1,3,4\n",
                           "name,a,b\nx,1.5,2\n# so far, so good, they say\n\"#y\",3,4\n"}) {
    SCOPED_TRACE(text);
    expect_matrix(csv(text), {2, 2}, {1.5, 2, 3, 4});
  }
}

TEST_F(DelimitedText, ThreeColumnsOfACsvAreEntriesOrATableAsTheFileOrTheCallerShows) {
  const std::string both = "1,2,3\n2,1,4\n";
  EXPECT_THAT(refusal(csv(both)), HasSubstr("may be a row, a column and a value or a dense table"));
  expect_matrix({csv(both), Format::table}, {2, 3}, {1, 2, 3, 2, 1, 4});
  expect_matrix({csv(both), Format::tsv}, {2, 2}, {0, 3, 4, 0});
  expect_matrix(csv(both), {2, 2}, {0, 3, 4, 0}, {.columns = 2});
  expect_matrix(csv("row,col,value\n" + both), {2, 2}, {0, 3, 4, 0});
  expect_matrix(csv(",col,row,value\n0,1,2,3\n1,2,1,4\n"), {2, 2}, {0, 4, 3, 0});
  expect_matrix(csv("1,2,3\n4,5,6\n"), {2, 3}, {1, 2, 3, 4, 5, 6}, {.columns = 3});
  EXPECT_EQ(load_sparse(csv(both)).shape(), (Shape{2, 2}));
  EXPECT_THAT(thrown([&] { load_sparse(csv("0,1,5\n1,0,5\n")); }), HasSubstr("0-based"));
  EXPECT_THAT(thrown([&] { load_sparse(csv(both + "1.5,1,1\n")); }),
              HasSubstr(":3: expected a row"));
  EXPECT_THAT(refusal(tsv("1\t2\t3\t4\n")), HasSubstr("give the format \"table\""));
}

TEST_F(DelimitedText, NoRowOrColumnOfATableIsLostInSilence) {
  EXPECT_THAT(refusal(csv("1,2\n3\n")), HasSubstr(":2: expected 2 values, as in the first row"));
  EXPECT_THAT(refusal(csv("1,2\n#N/A,4\n")), HasSubstr(":2: expected a number"));
  EXPECT_THAT(refusal(csv("NA\n4\n")), HasSubstr(":1: expected a number"));
  EXPECT_THAT(refusal(csv("about 1,2\n3,4\n")), HasSubstr(":1: expected a heading without"));
  EXPECT_THAT(refusal(csv("1.5,,3,4\n")), HasSubstr(":1: expected a number"));
  for (const char* text :
       {"a,b\n,0\n0,4\n", "a\n1\n\"\"\n2\n", "a\n\"\"\n2\n", "a,b\n1,$5\n2,$6\n", "a,b\n1,x\n2,3\n",
        "a,b\n1,True\n", "a,b,c\n1,,2\n3,,4\n", "a,b\n1,?\n2,?\n", "\u20AC5;\u20AC6\n1;2\n",
        "'1','2'\n3,4\n", "\u00A01.5\n2\n"})
    EXPECT_THAT(refusal(csv(text)), HasSubstr("expected a number")) << text;
  EXPECT_THAT(refusal(csv("a\nabout 1.5\n2\n")), HasSubstr(":2: expected a heading without"));
  EXPECT_THAT(thrown([&] { load_sparse(csv("source,target\n1,2\n")); }),
              HasSubstr("add the value"));
  EXPECT_THAT(refusal(csv("a,b,c\n1,2,\n")), HasSubstr("names 3 columns"));
  EXPECT_THAT(refusal(csv("0,5;1,5\n")), HasSubstr("no decimal comma"));
  for (const char* text : {"0,1,2,3\n7,0,0,9\n", "0,1,2,3\n4,0,0,9\n", "0\n1.5\n2.5\n"})
    EXPECT_THAT(refusal(csv(text)), HasSubstr("may number the columns")) << text;
  EXPECT_THAT(refusal(csv("a,b\n")), HasSubstr("no entries"));
  EXPECT_THAT(thrown([&] { load_tensor(csv("1,2\n"), {.columns = 4}); }),
              HasSubstr("expected 4 columns, found 2"));
}

TEST_F(DelimitedText, TheCellThatSpoilsAColumnOfNamesIsNamed) {
  const auto refusal_of = [&](const std::string& name) {
    return refusal(csv("a,name,b,c\n1.5,ann,2,3\n3.5," + name + ",4,5\n5.5,cy,6,7\n"));
  };
  for (const std::string name : {"R2D2", "None", "<h1>bob</h1>", "7"}) {
    EXPECT_THAT(refusal_of(name),
                HasSubstr(":3: field 2 is \"" + name + "\" here, but \"ann\" on line 2"));
  }
  for (const char* name : {"\"b\nob\"", "b,ob"})
    EXPECT_THAT(refusal_of(name), HasSubstr(":3: expected 4 values")) << name;
}

TEST_F(DelimitedText, ThreeFieldsWhereAnotherWidthIsAskedFor) {
  const TextOptions two{.columns = 2};
  expect_matrix(csv("1,2,0.5\n2,1,4\n"), {2, 2}, {0, 0.5, 4, 0}, two);
  expect_matrix(csv("1,\t2,\t0.5\n2,\t1,\t4\n"), {2, 2}, {0, 0.5, 4, 0}, two);
  expect_matrix(csv("name,x,y\nfirst,1.5,0.5\nsecond,2,4\n"), {2, 2}, {1.5, 0.5, 2, 4}, two);
  expect_matrix(csv("x,y,name\n1,2,first\n2.5,1,second\n"), {2, 2}, {1, 2, 2.5, 1}, two);
  expect_matrix(csv("name,pre,post\nfirst,1.5,0.5\nsecond,2.5,4\n"), {2, 2}, {1.5, 0.5, 2.5, 4},
                two);
  const auto refused = [&](const std::string& text) {
    return thrown([&] { load_tensor(csv(text), two); });
  };
  EXPECT_THAT(refused("5.1,3.5,1.4\n5,3,1.6\n4.7,3.2,1.3\n"),
              HasSubstr("expected 2 columns, found 3"));
  EXPECT_THAT(refused("1.5,2,7\n1,1,7\n2,1,7\n"), HasSubstr(":1: expected a row"));
  EXPECT_THAT(refused("source,target,weight\nfirst,1,0.5\nsecond,2,4\n"),
              HasSubstr(":2: expected a row"));
  EXPECT_THAT(refused("source,target,kind\n1,2,first\n2,1,second\n"),
              HasSubstr(":2: expected a number"));
}

TEST_F(DelimitedText, TabsAfterCommasAreBlanksAtAnyWidth) {
  const std::string text = "row,column,value\n1,\t2,\t0.5\n2,\t1,\t4\n";
  expect_matrix(csv(text), {2, 2}, {0, 0.5, 4, 0});
  expect_matrix(csv(text), {2, 3}, {0, 0.5, 0, 4, 0, 0}, {.columns = 3});
}

}  // namespace
}  // namespace topos::io
