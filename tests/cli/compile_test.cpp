#include <gmock/gmock.h>

#include "tests/cli/command.hpp"
#include "tests/io/files.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

TEST(CompileCommand, FillsACacheThatAnotherProcessRunsFromAlone) {
  const Scratch scratch;
  const Words model{"random:64x2", "--cache", scratch / "kernels"};
  const Words compile = Words{"compile"} + model + Words{"--arch", "emu32", "--shape", "x=5,64"};
  const Fields first = run_json(compile);
  EXPECT_EQ(first["/device"], "offline:emu32");
  EXPECT_EQ(first["/compilations"], "1");
  EXPECT_THAT(first.list("/inputs/0/shape"), ElementsAreArray({"5", "64"}));
  EXPECT_THAT(run_topos(compile).out, HasSubstr("0 new modules"));

  const Words run = Words{"run"} + model + Words{"--device", "emu32", "--check"};
  EXPECT_EQ(run_json(run + Words{"--batch", "5", "--cached-only"})["/check/ok"], "true");
  // A batch that takes another tile, and so other code.
  const Outcome missed = run_topos(run + Words{"--batch", "700"}, "export TOPOS_CACHED_ONLY=1");
  EXPECT_EQ(missed.status, 3);
  EXPECT_THAT(missed.err, HasSubstr("only cached code may run"));
}

TEST(CompileCommand, NamesWhatIsWrongWithItsTargetOrShapes) {
  const auto refusal = [](const Words& words) {
    const Outcome outcome = run_topos(Words{"compile", "random:64x2"} + words);
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  EXPECT_THAT(refusal({}), HasSubstr("cpu needs no compiled code"));
  EXPECT_THAT(refusal({"--arch", "h100"}), HasSubstr("expected one of sm_75"));
  const Words emulated{"--arch", "emu32", "--shape"};
  EXPECT_THAT(refusal(emulated + Words{"5,,64"}), HasSubstr("found \"5,,64\""));
  EXPECT_THAT(refusal(emulated + Words{"y=5,64"}), HasSubstr("no input \"y\""));
  EXPECT_THAT(refusal(emulated + Words{"[5, 63]"}), HasSubstr("f32[batch, 64], found f32[5, 63]"));
}

}  // namespace
}  // namespace topos::test
