// Files that are damaged, newer or malformed.

#include <gmock/gmock.h>

#include "tests/io/files.hpp"
#include "tests/programs/samples.hpp"
#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

class BadProgramFiles : public testing::Test {
 protected:
  std::string saved(const io::Model& model) const {
    io::save_model(scratch / "good.topos", model, {.keeps_inputs = true});
    return scratch.read("good.topos");
  }

  io::Model opened(const std::string& bytes) const {
    return io::load_model(scratch.write("bad.topos", bytes));
  }

  /// The message, less the path that it must start with.
  std::string refusal(const std::string& bytes) const {
    const std::string message = thrown([&] { opened(bytes); });
    const std::string start = scratch / "bad.topos: ";
    EXPECT_THAT(message, testing::StartsWith(start));
    return message.substr(std::min(start.size(), message.size()));
  }

  /// Values 0 to 3 are f32[2, 3], i64[2], an i64 scalar and an f16 scalar.
  static std::string with_equations(const std::string& equations, int output = 4) {
    ProgramFile file(std::string(48, '\0'));
    file.version = 1;
    file.header =
        R"({"arrays": [], "program": {"constants": [], "output_names": ["y"], "inputs": [
            {"name": "a", "dtype": "f32", "shape": [2, 3]}, {"name": "b", "dtype": "i64", "shape": [2]},
            {"name": "c", "dtype": "i64", "shape": []}, {"name": "d", "dtype": "f16", "shape": []}],
            "outputs": [)" +
        std::to_string(output) + R"(], "equations": [)" + equations + "]}}";
    return file.sealed();
  }

  Scratch scratch;
};

TEST_F(BadProgramFiles, EveryTruncationAndEveryAlteredByteIsRefused) {
  const std::string good = saved(io::trace_model([](const Tensor& x) { return x * 3; }, ones({2})));
  for (std::size_t i = 0; i < good.size(); ++i) {
    EXPECT_THAT(refusal(good.substr(0, i)), testing::StartsWith("it is truncated"));
    std::string altered = good;
    altered[i] ^= 0x10;
    const std::string message = refusal(altered);
    if (i >= 32) {
      EXPECT_EQ(message, "it is damaged or altered: its checksum is wrong");
    }
  }
  EXPECT_THAT(refusal(good + '\n'), testing::StartsWith("it is too long"));
  EXPECT_THAT(refusal("%%MatrixMarket"), testing::StartsWith("it is not a .topos file"));

  ProgramFile newer(good);
  EXPECT_EQ(newer.sealed(), good);
  newer.version = 2;
  EXPECT_EQ(refusal(newer.sealed()),
            "it has the format version 2, but this release reads up to 1; use a newer release");
}

TEST_F(BadProgramFiles, AMalformedProgramIsRefusedByItsEquation) {
  const std::string identity =
      R"({"parameters": [{"dtype": "i64", "shape": [2]}], "equations": [], "outputs": [0]})";
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("operation": "add", "operands": [0, 1])",
       "add of (f32[2, 3], i64[2]): expected operands of one dtype and shape"},
      {R"("operation": "add", "operands": [0])", "expected 2 operands"},
      {R"("operation": "add", "operands": [0, 4])", "there is no value 4 yet"},
      {R"("operation": "add", "operands": [0, -1])", "expected 0 to 4294967295, found -1"},
      {R"("operation": "exp", "operands": [1])", "found i64; expected a floating dtype"},
      {R"("operation": "exp", "operands": [3])", "expected f32 in place of f16"},
      {R"("operation": "fft", "operands": [0])",
       "knows no operation \"fft\"; the file may come from a newer"},
      {R"("operation": "strided", "operands": [0])", "knows no operation \"strided\""},
      {R"("operation": "call", "operands": [0])", "knows no operation \"call\""},
      {R"("operation": "unfailed", "operands": [0])", "knows no operation \"unfailed\""},
      {R"("operation": "exp", "operands": [0], "fast": true)", "knows no member \"fast\""},
      {R"("operation": "cast", "operands": [0], "dtype": "f8")", "knows no word \"f8\""},
      {R"("operation": "cast", "operands": [0])", "the member \"dtype\" is missing"},
      {R"("operation": "reshape", "operands": [0], "shape": [7])", "a shape with as many elements"},
      {R"("operation": "reshape", "operands": [0], "shape": [6.0])", "expected a whole number"},
      {R"("operation": "broadcast", "operands": [0], "shape": [4, 3])", "only axes of length 1"},
      {R"("operation": "transpose", "operands": [0], "order": [1, 1])", "axis 1 is named twice"},
      {R"("operation": "slice", "operands": [0], "axis": 1, "start": 1, "length": 2, "step": 2)",
       "positions within the axis"},
      {R"("operation": "slice", "operands": [0], "axis": 1, "start": 0, "length": 2, "step": -1)",
       "positions within the axis"},
      {R"("operation": "unfold", "operands": [0], "axis": 1, "size": 2, "stride": 1, "dilation": 3)",
       "a window that fits"},
      {R"("operation": "gather", "operands": [0, 1], "axis": 0)", "the table's other axes"},
      {R"("operation": "reduce", "operands": [0], "combine": "add", "axes": [2], "ties": "split")",
       "an axis that exists"},
      {R"("operation": "reduce", "operands": [0], "combine": "exp", "axes": [0], "ties": "split")",
       "add, multiply, maximum or minimum"},
      {R"("operation": "matmul", "operands": [0, 0])", "[batch, rows, depth]"},
      {R"("operation": "sparse_matmul", "operands": [0, 0, 0], "side": "left")",
       "a sparse pattern"},
      {R"("operation": "circuit", "operands": [0], "circuit": 0)", "a circuit that exists"},
      {R"("operation": "switch", "operands": [0, 2], "captured": 1, "bodies": [)" + identity + "]",
       "expected a body that takes (f32[2, 3]), found (i64[2])"},
      {R"("operation": "switch", "operands": [2], "captured": 0, "bodies": [])", "expected 1 body"},
      {R"("operation": "scan", "operands": [0], "length": 3, "extent": "all", "captured": 0,
          "carries": 0, "sliced": 1, "body": )" +
           identity,
       "a row to slice for each step"},
  };
  for (const auto& [members, cause] : cases) {
    EXPECT_THAT(refusal(with_equations('{' + members + '}')),
                AllOf(testing::StartsWith("program: equation 0: "), testing::HasSubstr(cause)));
  }
}

TEST_F(BadProgramFiles, NestingAndSizesHaveLimits) {
  std::string nested;
  for (int depth = 0; depth < 65; ++depth)
    nested +=
        R"({"operation": "remat", "operands": [], "captured": 0, "bodies": [{"parameters": [], "outputs": [], "equations": [)";
  for (int depth = 0; depth < 65; ++depth) nested += "]}]}";
  EXPECT_THAT(refusal(with_equations(nested)),
              testing::EndsWith("constructs nest more than 64 deep"));

  ProgramFile file(with_equations(""));
  file.header = R"({"arrays": [{"dtype": "f64", "shape": [100000000000000]}]})";
  EXPECT_THAT(refusal(file.sealed()), testing::HasSubstr("only 0 bytes of data are left"));
  file.header = std::string(1'000'000, '[');
  EXPECT_THAT(refusal(file.sealed()), testing::EndsWith("nest deeper than the limit of 512"));
  file.header = "{]";
  EXPECT_EQ(refusal(file.sealed()), "the header is not JSON");

  // The file has a hole where its header would be.
  const std::uint64_t announced = (256 << 20) + 1;
  std::string start = file.sealed().substr(0, 32);
  start.replace(16, sizeof(announced), reinterpret_cast<const char*>(&announced),
                sizeof(announced));
  const std::string huge = scratch.write("huge.topos", start);
  std::filesystem::resize_file(huge, 48 + announced);
  EXPECT_THAT(thrown([&] { io::load_model(huge); }),
              testing::EndsWith("a header of 268435457 bytes; the limit is 268435456"));
}

TEST_F(BadProgramFiles, NotesAreTheOnlyMemberThatIsSkipped) {
  const ProgramFile plain(with_equations("", 0));
  const auto with_member = [&](const std::string& name) {
    ProgramFile file = plain;
    file.header.insert(1, '"' + name + R"(": {"written by": ["a later release"]}, )");
    return file.sealed();
  };
  EXPECT_EQ(opened(with_member("notes")).inputs().size(), 4U);
  EXPECT_THAT(refusal(with_member("devices")), testing::HasSubstr("knows no member \"devices\""));
}

TEST_F(BadProgramFiles, AnIndexThatNothingBoundsIsClamped) {
  const io::Model model = opened(with_equations(
      R"({"operation": "reshape", "operands": [0], "shape": [6]},
         {"operation": "gather", "operands": [4, 1], "axis": 0})",
      5));
  io::NamedTensors inputs = model.generate_inputs({});
  inputs["a"] = reshape(iota(6, DType::f32) + 10, {2, 3});
  inputs["b"] = tensor<std::int64_t>({1LL << 40, -7}, {2});
  EXPECT_THAT(model(inputs).at("y").to_vector<float>(), testing::ElementsAreArray({15, 10}));
}

// Under the sanitizers, this also finds whatever a backend would have read out of bounds.
TEST_F(BadProgramFiles, AnyChangedNumberIsRefusedOrRunsAlikeEverywhere) {
  const ProgramFile good(saved(io::trace_model(version1_function, version1_inputs())));
  Random random(1);
  int accepted = 0;
  constexpr int kChanges = 80;
  for (int i = 0; i < kChanges; ++i) {
    ProgramFile file = good;
    if (i % 4 == 0) {
      file.data[random.integer(0, std::ssize(file.data) / 64 - 1) * 64] ^= 1
                                                                           << random.integer(0, 7);
    } else {
      const std::size_t from = random.integer(0, file.header.find_last_of("0123456789"));
      file.header[file.header.find_first_of("0123456789", from)] =
          static_cast<char>('0' + random.integer(0, 9));
    }
    try {
      const io::Model model = opened(file.sealed());
      EXPECT_TRUE(check({.devices = {"cpu"}}, model, model.generate_inputs({})).agrees()) << i;
      ++accepted;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::StartsWith(scratch / "bad.topos: ")) << i;
    } catch (const RequireError&) {
      ++accepted;
    }
  }
  EXPECT_GT(accepted, kChanges / 10);
  EXPECT_LT(accepted, kChanges * 9 / 10);
}

}  // namespace
}  // namespace topos::test
