// `topos convert`, the commands on what it writes, and StableHLO.

#include <gmock/gmock.h>

#include "tests/cli/command.hpp"
#include "tests/io/files.hpp"
#include "topos/export.hpp"

namespace topos::test {
namespace {

using testing::AllOf;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class ConvertCommand : public testing::Test {
 protected:
  template <class Function, class Argument>
  std::string saved(const Function& function, const Argument& x) const {
    io::save_model(scratch / "f.topos", io::trace_model(function, x), {.keeps_inputs = true});
    return scratch / "f.topos";
  }

  Scratch scratch;
  std::string file = scratch / "saved.topos";
};

TEST_F(ConvertCommand, EveryCommandReadsANetworkThatItSaved) {
  const Words network{"radixnet:64x3", "--bias", "-0.1", "--batch", "5"};
  const std::string expected = run_json(Words{"run"} + network)["/digest"];
  const Fields converted = run_json(Words{"convert"} + network + Words{file});
  EXPECT_EQ(converted.number("/bytes"), scratch.read("saved.topos").size());
  EXPECT_EQ(run_json({"run", file})["/digest"], expected);
  EXPECT_EQ(run_json({"bench", file, "--repeats", "1"})["/digest"], expected);
  EXPECT_EQ(run_json({"check", file, "--device", "cpu"})["/devices/0/digest"], expected);
  EXPECT_THAT(run_topos({"plan", file, "--batch", "7"}).out, HasSubstr("7 records"));
  const Words compile{"compile", "--arch", "emu32", "--cached-only", "--cache", scratch / "none"};
  EXPECT_THAT(run_topos(compile + Words{file}).err, HasSubstr("only cached code may run"));
}

TEST_F(ConvertCommand, AProgramRunsOnTheInputsThatItKeeps) {
  const std::string program = saved([](const Tensor& x) { return x * x; }, tensor<float>({3}, {1}));
  const Fields run = run_json({"run", program});
  EXPECT_EQ(run["/digest"], digest({tensor<float>({9}, {1})}));
  EXPECT_EQ(run["/inputs/0/file"], program);

  run_json({"convert", program, file});
  EXPECT_EQ(scratch.read("saved.topos"), scratch.read("f.topos"));
  io::save_tensor(scratch / "x.npy", tensor<float>({5}, {1}));
  EXPECT_THAT(run_topos({"convert", program, file, "--input", scratch / "x.npy"}).out,
              HasSubstr(" bytes, with the inputs\n"));
  EXPECT_EQ(run_json({"run", file})["/digest"], digest({tensor<float>({25}, {1})}));
}

TEST_F(ConvertCommand, ARefusalLeavesTheOldFile) {
  const auto refusal = [](const Words& words, int status, const std::string& setup = "true") {
    const Outcome outcome = run_topos(words, setup);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.err;
  };
  scratch.write("saved.topos", "\x89TOPOS");
  EXPECT_THAT(refusal({"run", file}, 2), HasSubstr("saved.topos: it is truncated"));
  EXPECT_THAT(refusal({"convert", "absent.onnx", scratch / "a.onnx"}, 2),
              HasSubstr("a.onnx: expected the extension .topos"));
  EXPECT_THAT(refusal({"convert", "random:32x1"}, 2), HasSubstr("FILE is required"));
  EXPECT_THAT(refusal({"convert", "random:32x1", file, "--keep-inputs"}, 2),
              HasSubstr("is a sparse network"));
  EXPECT_THAT(refusal({"convert", "random:32x1", file}, 3, "ulimit -f 4"),
              HasSubstr("saved.topos: cannot write"));
  EXPECT_EQ(scratch.read("saved.topos"), "\x89TOPOS");
  EXPECT_THAT(scratch.names(), ElementsAreArray({"saved.topos"}));
}

TEST_F(ConvertCommand, PlanWritesTheLibrarysStableHlo) {
  const std::string program = saved([](const Tensor& x) { return tanh(x); }, ones({2}));
  const std::string expected = io::to_stablehlo(io::load_model(program), {{"x", ones({2})}});
  EXPECT_EQ(run_topos({"plan", program, "--format", "stablehlo"}).out, expected);
  EXPECT_EQ(run_json({"plan", program, "--format", "stablehlo"})["/plan"], expected);
}

TEST_F(ConvertCommand, NamesAndMessagesStayTextInEveryReport) {
  const std::string name = "a\"];\n<b>&\x1b[2J\\";
  const std::string program = saved(
      [&](const io::NamedTensors& in) {
        require(in.at(name) > 0, name);
        return io::NamedTensors{{name, -in.at(name)}};
      },
      io::NamedTensors{{name, ones({1})}});
  EXPECT_THAT(run_topos({"plan", program, "--format", "dot"}).out,
              HasSubstr(R"([label="require \"a\\\"];\\n<b>&amp;\\x1b[2J\\\\\"\n)"));

  io::save_tensor(scratch / "y.npy", ones({1}));
  const Words check{"check", program, "--device", "cpu", "--expect", scratch / "y.npy"};
  const Outcome text = run_topos(check + Words{"--junit", scratch / "r.xml"});
  EXPECT_THAT(text.out, HasSubstr(R"(input      a"];\x0a<b>&\x1b[2J\: f32[1])"));
  EXPECT_THAT(text.out + text.err, Not(HasSubstr("\x1b")));
  EXPECT_THAT(scratch.read("r.xml"),
              AllOf(HasSubstr("&lt;b&gt;&amp;"), Not(HasSubstr("<b>")), Not(HasSubstr("\x1b"))));
  EXPECT_EQ(Fields(run_topos(check + Words{"--json"}).out)["/devices/0/first_element/output"],
            name);

  const Outcome refused = run_topos({"plan", program, "--format", "stablehlo"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, StartsWith("topos: stablehlo: it cannot express the operation require"));
}

}  // namespace
}  // namespace topos::test
