#include <bit>
#include <csignal>

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "tests/io/files.hpp"
#include "tests/support/data.hpp"
#include "topos/check.hpp"
#include "topos/model.hpp"

namespace topos::io {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using test::thrown;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

std::string little_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (int byte = 0; byte < bytes; ++byte) text += static_cast<char>(value >> (8 * byte));
  return text;
}

class BinaryFormats : public testing::Test {
 protected:
  std::string npy(const std::string& header, const std::string& data, char version = 1) {
    return scratch.write("a.npy", "\x93NUMPY"s + version + '\0' +
                                      little_endian(header.size(), version == 1 ? 2 : 4) + header +
                                      data);
  }
  std::string npy(const std::string& descr, const std::string& shape, const std::string& data) {
    return npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}", data);
  }
  std::string safetensors(const std::string& header, const std::string& data) {
    return scratch.write("a.safetensors", little_endian(header.size(), 8) + header + data);
  }

  static std::string refusal(const std::string& file) {
    std::string message = thrown([&] { load_tensors(file); });
    EXPECT_THAT(message, testing::StartsWith(file + ": "));
    return message;
  }

  test::Scratch scratch;
};

TEST_F(BinaryFormats, WritesNpyByteForByteAsSpecified) {
  save_tensor(scratch / "a.npy", tensor<std::int32_t>({1, 258}, {2}));
  std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  EXPECT_EQ(scratch.read("a.npy"), "\x93NUMPY\1\0\x76\0"s + header + "\n\1\0\0\0\2\1\0\0"s);
}

TEST_F(BinaryFormats, WritesSafetensorsAlignedAndWithoutGaps) {
  save_tensors(scratch / "a.safetensors",
               {{"a\"", tensor<std::uint8_t>({7}, {1})}, {"b", scalar(std::int32_t{258})}});
  std::string header = R"({"a\"":{"data_offsets":[4,5],"dtype":"U8","shape":[1]},)"
                       R"("b":{"data_offsets":[0,4],"dtype":"I32","shape":[]}})";
  header.resize(112, ' ');
  EXPECT_EQ(scratch.read("a.safetensors"), little_endian(112, 8) + header + "\2\1\0\0\7"s);
}

TEST_F(BinaryFormats, EveryDtypeAndShapeComesBackAsItWent) {
  for (int code = 0; code <= static_cast<int>(DType::f64); ++code) {
    const auto dtype = static_cast<DType>(code);
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 3, 2}}) {
      std::vector<std::byte> bytes(shape.elements() * size_of(dtype));
      for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = std::byte(at % 61);
      const Tensor saved = from_bytes(bytes, dtype, shape);
      for (const std::string name : {"a.npy", "a.safetensors"}) {
        if (dtype == DType::bf16 && name == "a.npy") continue;
        save_tensor(scratch / name, saved);
        EXPECT_EQ(compare({load_tensor(scratch / name)}, {saved}).first_mismatch, "") << name;
      }
    }
  }
}

TEST_F(BinaryFormats, WrittenNansAreCanonical) {
  for (const std::string name : {"a.npy", "a.safetensors"}) {
    save_tensor(scratch / name, scalar(std::bit_cast<float>(0xFFC12345U)));
    EXPECT_TRUE(scratch.read(name).ends_with(little_endian(0x7FC00000, 4))) << name;
  }
}

TEST_F(BinaryFormats, ReadsNpyInEveryVersionAndOrder) {
  for (const char version : {1, 2, 3}) {
    const Tensor read = load_tensor(npy(R"({"shape":(2L,3,2),"fortran_order":True,"descr":"|u1"})",
                                        "\0\1\2\3\4\5\6\7\10\11\12\13"s, version));
    EXPECT_EQ(read.shape(), (Shape{2, 3, 2}));
    EXPECT_THAT(read.to_vector<std::uint8_t>(),
                ElementsAreArray({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}));
  }
  EXPECT_EQ(load_tensor(npy("'>f4'", "()", "\x3F\xC0\0\0"s)).item<float>(), 1.5F);
  EXPECT_EQ(load_tensor(npy("'>i8'", "(1,)", "\0\0\0\0\0\0\1\2"s)).item<std::int64_t>(), 258);
  EXPECT_THAT(load_tensor(npy("'|b1'", "(2,)", "\0\5"s)).to_bytes(),
              ElementsAre(std::byte{0}, std::byte{1}));
}

TEST_F(BinaryFormats, RefusesMalformedNpyBeforeAllocating) {
  EXPECT_THAT(refusal(scratch.write("b.npy", "\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s)),
              HasSubstr("announces a header of 4294967295 bytes, but only 0 follow"));
  EXPECT_THAT(refusal(npy("'<f4'", "(1000000, 1000000)", "1234")),
              HasSubstr("takes 4000000000000 bytes, but the file has 4"));
  EXPECT_THAT(refusal(npy("'<f4'", "(4294967296, 4294967296)", "")), HasSubstr("2^59"));
  EXPECT_THAT(refusal(npy("'<f4'", "(-1,)", "")), HasSubstr("negative"));
  EXPECT_THAT(refusal(npy("'<f4'", "()", "12345")), HasSubstr("the file has 5"));
  EXPECT_THAT(refusal(npy("'<c8'", "()", "")), HasSubstr("\"<c8\" is not supported"));
  EXPECT_THAT(refusal(npy("'|O'", "()", "")), HasSubstr("\"|O\" is not supported"));
  EXPECT_THAT(refusal(npy("[('a', '<f4')]", "()", "")), HasSubstr("a dtype without fields"));
  EXPECT_THAT(refusal(npy("{'descr': '<f4', 'shape': ()}", "1234")), HasSubstr("fortran_order"));
  EXPECT_THAT(refusal(npy("{}", "", 4)), HasSubstr("found 4"));
  EXPECT_THAT(refusal(scratch.write("b.npy", "1 2 3")), HasSubstr("the mark of an npy file"));
}

TEST_F(BinaryFormats, ReadsSafetensorsByOffsetAndSkipsMetadata) {
  const std::string file = safetensors(
      R"({"__metadata__": {"format": "pt"},
          "a": {"dtype": "I8", "shape": [2], "data_offsets": [2, 4]},
          "b": {"dtype": "BF16", "shape": [], "data_offsets": [0, 2]}})",
      "\xC0\x3F\xFF\2");
  const NamedTensors read = load_tensors(file);
  EXPECT_THAT(read.at("a").to_vector<std::int8_t>(), ElementsAreArray({-1, 2}));
  EXPECT_THAT(test::doubles(read.at("b")), ElementsAreArray({1.5}));
  EXPECT_THAT(thrown([&] { load_tensor(file); }), HasSubstr("expected one tensor, found 2"));
}

TEST_F(BinaryFormats, RefusesMalformedSafetensorsBeforeAllocating) {
  const auto one = [this](const std::string& dtype, const std::string& shape,
                          const std::string& offsets) {
    return refusal(safetensors(R"({"t":{"dtype":)" + dtype + R"(,"shape":)" + shape +
                                   R"(,"data_offsets":)" + offsets + "}}",
                               "1234"));
  };
  EXPECT_THAT(one("\"F32\"", "[1000,1000]", "[0,4]"), HasSubstr("takes 4000000 bytes"));
  EXPECT_THAT(one("\"F32\"", "[1000,1000]", "[0,4000000]"), HasSubstr("the file has 4 bytes"));
  EXPECT_THAT(one("\"U8\"", "[2]", "[2,4]"), HasSubstr("starts at byte 2"));
  EXPECT_THAT(one("\"U8\"", "[2]", "[0,2]"), HasSubstr("the file has 4 bytes"));
  EXPECT_THAT(one("\"U8\"", "[4]", "[4,0]"), HasSubstr("a start and an end"));
  EXPECT_THAT(one("\"U8\"", "[-4]", "[0,4]"), HasSubstr("needs \"shape\""));
  EXPECT_THAT(one("\"C64\"", "[2]", "[0,4]"), HasSubstr("\"C64\", which is not supported"));
  EXPECT_THAT(one("4", "[2]", "[0,4]"), HasSubstr("needs \"dtype\""));
  EXPECT_THAT(refusal(safetensors(R"({"t": 1})", "")), HasSubstr("needs \"dtype\""));
  EXPECT_THAT(refusal(safetensors("{\"t\":", "")), HasSubstr("expected a JSON object"));
  EXPECT_THAT(refusal(scratch.write("b.safetensors", "version https://git-lfs")),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(refusal(scratch.write("b.safetensors", "some other text")),
              HasSubstr("announces a header"));
}

TEST_F(BinaryFormats, EveryTruncationIsAnInputError) {
  for (const std::string name : {"a.npy", "a.safetensors"}) {
    save_tensor(scratch / name, tensor<float>({1, 2}, {2}));
    const std::string whole = scratch.read(name);
    for (std::size_t length = 0; length < whole.size(); ++length) {
      EXPECT_THROW(load_tensor(scratch.write(name, whole.substr(0, length))), InputError) << length;
    }
  }
}

TEST_F(BinaryFormats, AFailedSaveLeavesTheOldFileAndNothingElse) {
  const std::string file = scratch.write("a.npy", "old");
  const Tensor one = scalar(1.0F);
  // A traced tensor has no elements, which shows only once the header has been written.
  EXPECT_THROW(jit([&](const Tensor& traced) { save_tensor(file, traced); })(one), InputError);
  EXPECT_THAT(thrown([&] { save_tensor(file, test::Random(1).tensor({1}, DType::bf16)); }),
              HasSubstr("no bf16"));
  EXPECT_THROW(save_tensors(file, {{"a", one}, {"b", one}}), InputError);
  EXPECT_THROW(save_tensors(scratch / "a.safetensors", {{"\xFF", one}}), InputError);
  EXPECT_THROW(check_tensors_writable(scratch / "a.txt"), InputError);
  EXPECT_THROW(check_tensors_writable(scratch / "absent/a.npy"), DeviceError);
  EXPECT_THROW(check_text_writable(scratch.path()), DeviceError);
  check_tensors_writable(scratch / "b.npy");
  EXPECT_EQ(scratch.read("a.npy"), "old");
  EXPECT_THAT(scratch.names(), ElementsAreArray({"a.npy"}));
}

TEST_F(BinaryFormats, SixteenBitIntegersAreWidened) {
  const std::string header = R"({"a":{"dtype":"I16","shape":[2],"data_offsets":[0,4]}})";
  EXPECT_THAT(load_tensor(safetensors(header, "\xFE\xFF\x01\x7E")).to_vector<std::int32_t>(),
              ElementsAreArray({-2, 0x7E01}));
  EXPECT_THAT(load_tensor(npy("'>i2'", "(2,)", "\xFF\xFE\x7E\x01")).to_vector<std::int32_t>(),
              ElementsAreArray({-2, 0x7E01}));
  EXPECT_THAT(load_tensor(npy("'<u2'", "(2,)", "\xFF\xFE\x01\x7E")).to_vector<std::uint32_t>(),
              ElementsAreArray({0xFEFF, 0x7E01}));
}

TEST_F(BinaryFormats, EightBitFloatsAreWidened) {
  const NamedTensors read = load_tensors(safetensors(
      R"({"a": {"dtype": "F8_E4M3", "shape": [3], "data_offsets": [0, 3]},
          "b": {"dtype": "F8_E5M2", "shape": [2], "data_offsets": [3, 5]},
          "c": {"dtype": "I8", "shape": [], "data_offsets": [5, 6]}})",
      "\x38\xFE\x01\x3C\x7B\x07"));
  EXPECT_THAT(read.at("a").to_vector<float>(), ElementsAreArray<double>({1, -448, 0x1p-9}));
  EXPECT_THAT(read.at("b").to_vector<float>(), ElementsAreArray({1, 57344}));
  EXPECT_EQ(read.at("c").item<std::int8_t>(), 7);
}

TEST_F(BinaryFormats, AnUnknownDtypeMattersOnlyIfItsTensorIsAskedFor) {
  TensorFile file(safetensors(R"({"a": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]},
                                  "b": {"dtype": "I8", "shape": [], "data_offsets": [1, 2]}})",
                              "\1\2"));
  EXPECT_EQ(file.load("b").item<std::int8_t>(), 2);
  EXPECT_THAT(thrown([&] { file.load("a"); }), HasSubstr("\"F4\", which is not supported"));
}

TEST_F(BinaryFormats, WhatIsPastALimitIsNeitherReadNorWritten) {
  std::string ones;
  for (int axis = 0; axis < 64; ++axis) ones += "1,";
  EXPECT_EQ(load_tensor(npy("'|u1'", "(" + ones + ")", "x")).rank(), 64);
  EXPECT_THAT(refusal(npy("'|u1'", "(" + ones + "1)", "x")), HasSubstr("65 axes; the limit is 64"));
  const Tensor deep = tensor<float>({1}, std::vector<std::int64_t>(65, 1));
  EXPECT_THROW(save_tensor(scratch / "b.npy", deep), InputError);
  EXPECT_THROW(save_tensor(scratch / "b.safetensors", deep), InputError);

  EXPECT_THAT(refusal(safetensors(std::string(17, '['), "")), HasSubstr("nest deeper"));
  EXPECT_THAT(refusal(safetensors(std::string(1 << 20, ',') + "[", "")), HasSubstr("more values"));
  const std::string brackets = R"({"__metadata__":{"a":"\")" + std::string(17, '[') + R"("}})";
  EXPECT_TRUE(load_tensors(safetensors(brackets, "")).empty());

  // The file has a hole where its header would be, so it takes no room.
  const std::string file = scratch.write("c.safetensors", little_endian(2'000'000'000, 8));
  fs::resize_file(file, 2'000'000'008);
  EXPECT_THAT(refusal(file), HasSubstr("header of 2000000000 bytes; the limit is 16777216"));
}

TEST_F(BinaryFormats, AWriterThatIsKilledOrOutOfRoomLeavesTheOldFile) {
  const Tensor large = tensor(std::vector<float>(100'000), {100'000});
  for (const char* name : {"a.npy", "a.safetensors"}) {
    const std::string file = scratch.write(name, "old");
    const auto save_until_full = [&](void (*when_full)(int)) {
      const rlimit room{100'000, 100'000};
      setrlimit(RLIMIT_FSIZE, &room);
      std::signal(SIGXFSZ, when_full);
      std::_Exit(thrown<DeviceError>([&] { save_tensor(file, large); }).ends_with("too large") ? 3
                                                                                               : 0);
    };
    EXPECT_EXIT(save_until_full([](int) { std::raise(SIGKILL); }), testing::KilledBySignal(SIGKILL),
                "");
    EXPECT_EXIT(save_until_full(SIG_IGN), testing::ExitedWithCode(3), "");
    EXPECT_EQ(scratch.read(name), "old");
  }
}

TEST_F(BinaryFormats, SavingKeepsLinksAndPermissions) {
  const fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(scratch.write("target.txt", "old"), own);
  fs::create_symlink("target.txt", scratch / "link.txt");
  save_text(scratch / "link.txt", "new");
  EXPECT_EQ(scratch.read("target.txt"), "new");
  EXPECT_EQ(fs::status(scratch / "target.txt").permissions(), own);
}

}  // namespace
}  // namespace topos::io
