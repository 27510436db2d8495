// Where bytes come from: gzip, pipes, shards, and files of other kinds.

#include <array>

#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/io/packing.hpp"
#include "tests/support/data.hpp"
#include "topos/export.hpp"
#include "topos/io.hpp"

namespace topos::io {
namespace {

using namespace std::string_literals;
using test::doubles;
using test::gzipped;
using test::thrown;
using testing::AllOfArray;
using testing::ElementsAreArray;
using testing::HasSubstr;

/// A pipe that holds a little content, and whose writer has closed it.
class FilledPipe {
 public:
  explicit FilledPipe(const std::string& content) {
    EXPECT_EQ(pipe(ends_.data()), 0);
    EXPECT_EQ(write(ends_[1], content.data(), content.size()), std::ssize(content));
    close(ends_[1]);
  }
  ~FilledPipe() { close(ends_[0]); }
  FilledPipe(const FilledPipe&) = delete;
  FilledPipe& operator=(const FilledPipe&) = delete;

  std::string path() const { return "/dev/fd/" + std::to_string(ends_[0]); }

 private:
  std::array<int, 2> ends_{};
};

class Sources : public testing::Test {
 protected:
  std::vector<double> values(const std::string& name, const std::string& content) {
    return doubles(load_tensor(scratch.write(name, content)));
  }
  std::string refusal(const std::string& name, const std::string& content) {
    return thrown([&] { load_tensors(scratch.write(name, content)); });
  }

  const std::string mtx = "%%MatrixMarket matrix coordinate real general\n1 2 1\n1 2 5\n";
  test::Scratch scratch;
};

TEST_F(Sources, EveryTextFormatIsReadGzipped) {
  EXPECT_THAT(values("a.mtx.gz", gzipped(mtx)), ElementsAreArray({0, 5}));
  EXPECT_THAT(values("a.TSV.GZ", gzipped("1\t2\t5\n")), ElementsAreArray({0, 5}));
  EXPECT_THAT(values("joined.csv.gz", gzipped("0.5,") + gzipped("5\n")),
              ElementsAreArray<double>({0.5, 5}));
  EXPECT_THAT(values("unpacked.mtx.gz", mtx), ElementsAreArray({0, 5}));
  std::string tall;
  for (int row = 0; row < 100'000; ++row) tall += std::to_string(row) + "\n";
  EXPECT_EQ(values("tall.csv.gz", gzipped(tall)).at(99'999), 99'999);
}

TEST_F(Sources, GzipThatIsTruncatedOrDamagedIsRefused) {
  const std::string whole = gzipped("1\t1\t5\n2\t2\t6\n");
  for (std::size_t length = 3; length < whole.size(); ++length)
    EXPECT_THAT(refusal("a.tsv.gz", whole.substr(0, length)), HasSubstr("truncated")) << length;
  std::string changed = whole;
  changed[whole.size() - 8] ^= 1;
  EXPECT_THAT(refusal("a.tsv.gz", changed), HasSubstr("the gzip data is damaged"));
  EXPECT_THAT(refusal("a.tsv.gz", whole + "3\t3\t7\n"), HasSubstr("the gzip data is damaged"));
}

TEST_F(Sources, AGzipBombIsRefused) {
  const std::string mebibyte = gzipped(std::string(1 << 20, '\n'));
  std::string bomb;
  for (int member = 0; member < 4096; ++member) bomb += mebibyte;
  EXPECT_THAT(refusal("a.tsv.gz", bomb), HasSubstr("unpack to more than the limit of 1073741824"));
}

TEST_F(Sources, Utf16WithAMarkIsRead) {
  EXPECT_THAT(values("a.csv", "\xFF\xFE\x32\0,\0\x12\x22\x35\0"s), ElementsAreArray({2, -5}));
  EXPECT_THAT(values("a.csv", "\xFE\xFF\0\x32\0,\0\x35"s), ElementsAreArray({2, 5}));
  EXPECT_THAT(refusal("a.csv", "\xFF\xFE\x32\0,"s), HasSubstr("UTF-16 text is damaged"));
}

TEST_F(Sources, AForeignFileIsNamedWithTheWayToConvertIt) {
  const std::string torch = "PK\3\4"s + std::string(26, '\0') + "model/data.pkl";
  for (const char* name :
       {"a.mtx", "a.tsv", "a.npy", "a.npz", "a.safetensors", "a.pb", "a.gz", "a.npy.gz", "a.dat"}) {
    EXPECT_THAT(refusal(name, gzipped(mtx)), AllOfArray({HasSubstr("gzip"), HasSubstr("gunzip")}))
        << name;
  }
  for (const char* name : {"a.pt", "pytorch_model.bin", "a.safetensors"})
    EXPECT_THAT(refusal(name, torch), AllOfArray({HasSubstr("PyTorch"), HasSubstr("save_file")}))
        << name;
  EXPECT_THAT(refusal("a.pth", "anything"), HasSubstr("PyTorch"));
  EXPECT_THAT(refusal("a.mtx.bz2", "BZh91AY&SY"), HasSubstr("bunzip2"));
  EXPECT_THAT(refusal("a.npy", test::npz_archive("savez")), HasSubstr("end its name in .npz"));
  for (const char* name : {"m.pt", "m.onnx", "m.topos"}) {
    EXPECT_THAT(thrown([&] { load_model(scratch.write(name, torch)); }),
                HasSubstr("torch.onnx.export"));
  }
}

TEST_F(Sources, APipeIsReadInTheFormatGiven) {
  const auto piped = [](const std::string& content, Format format) {
    return doubles(load_tensor({FilledPipe(content).path(), format}));
  };
  EXPECT_THAT(piped(mtx, Format::matrix_market), ElementsAreArray({0, 5}));
  EXPECT_THAT(piped(gzipped(mtx), parse_format("mtx.gz")), ElementsAreArray({0, 5}));
  EXPECT_THAT(piped(test::npz_archive("repeats"), Format::npz), ElementsAreArray({1, 0, 0, 7}));
  for (const std::string name : {"a.npy", "a.safetensors"}) {
    save_tensor(scratch / name, tensor<float>({1, 2}, {2}));
    EXPECT_THAT(piped(scratch.read(name), *format_of(name)), ElementsAreArray({1, 2}));
  }
  save_model(scratch / "a.topos", load_model("random:32x2"));
  EXPECT_EQ(
      load_model({FilledPipe(scratch.read("a.topos")).path(), Format::topos}).weights().size(), 2);
  EXPECT_THAT(thrown([&] { load_tensor(FilledPipe(mtx).path()); }), HasSubstr("--input-format"));
  EXPECT_THAT(thrown([&] { piped("", Format::csv); }), HasSubstr("it is empty"));
  EXPECT_THAT(thrown([] { parse_format("xls"); }), HasSubstr("mtx, tsv, table, csv"));
}

TEST_F(Sources, AnIndexGathersItsShards) {
  save_tensors(scratch / "m-1.safetensors", {{"a", scalar(1.0F)}, {"b", scalar(2.0F)}});
  save_tensors(scratch / "m-2.safetensors", {{"c", scalar(3.0F)}});
  const std::string name = "m.safetensors.index.json";
  const auto index = [](const std::string& last) {
    return R"({"metadata": {"total_size": 12}, "weight_map": {"a": "m-1.safetensors",
               "b": "m-1.safetensors", "c": )" +
           last + "}}";
  };
  const NamedTensors all = load_tensors(scratch.write(name, index("\"m-2.safetensors\"")));
  EXPECT_EQ(all.size(), 3);
  EXPECT_EQ(all.at("b").item<float>(), 2);
  EXPECT_EQ(all.at("c").item<float>(), 3);
  EXPECT_THAT(refusal(name, index("\"m-1.safetensors\"")), HasSubstr("\"c\" is not in its shard"));
  EXPECT_THAT(refusal(name, index("\"m-3.safetensors\"")),
              HasSubstr("m-3.safetensors: cannot read"));
  for (const std::string& outside :
       {"\"../m-2.safetensors\""s, '"' + scratch / "m-2.safetensors\"", "2"s})
    EXPECT_THAT(refusal(name, index(outside)), HasSubstr("expected a file in the index's folder"));
  EXPECT_THAT(refusal(name, index("")), HasSubstr("at line 2"));
  EXPECT_THAT(refusal("config.json", "{}"), HasSubstr("\"weight_map\""));
}

}  // namespace
}  // namespace topos::io
