// `topos check --random`, and what `check` says of a kernel that is wrong.

#include <gmock/gmock.h>

#include "core/plan/graph.hpp"
#include "core/runtime/views.hpp"
#include "io/conformance/generator.hpp"
#include "io/conformance/passing.hpp"
#include "tests/cli/altered_compiler.hpp"
#include "tests/cli/command.hpp"
#include "tests/io/files.hpp"
#include "tests/support/require.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::StartsWith;

class RandomCommand : public testing::Test {
 protected:
  Words check(const Words& options) const {
    return Words{"check", "--failures", scratch / "failures", "--junit", scratch / "r.xml"} +
           options;
  }

  /// A few light equations in f32, so one kernel, since each step of shrinking runs a compiler.
  static std::string seed_of_short_program_with(std::string_view primitive) {
    for (std::uint64_t seed = 0;; ++seed) {
      const detail::ProgramRef program = io::conformance::Generator(seed).program().closed.program;
      const std::vector<detail::Equation>& all = program->equations;
      const auto is_light = [&](const detail::Equation& each) {
        return detail::is_light(each.family()) &&
               program->forms[each.results[0]].dtype == DType::f32;
      };
      const auto is_wanted = [&](const auto& each) { return each.primitive->name == primitive; };
      if (all.size() >= 3 && all.size() <= 6 && program->outputs.size() == 1 &&
          std::ranges::all_of(all, is_light) && std::ranges::any_of(all, is_wanted)) {
        return std::to_string(seed);
      }
    }
  }

  /// A few light equations that flip nothing, and an argument that is passed flipped.
  static std::string seed_of_flipped_argument() {
    using namespace io::conformance;
    for (std::uint64_t seed = 0;; ++seed) {
      if (!Passing::of_seed(seed).views) continue;
      const io::NamedProgram named = Generator(seed).program();
      const detail::Program& program = *named.closed.program;
      const auto is_plain = [](const detail::Equation& each) {
        return detail::is_light(each.family()) && each.primitive->name != "slice";
      };
      if (program.equations.size() > 6 || program.equations.empty() ||
          !std::ranges::all_of(program.equations, is_plain))
        continue;
      const Case given = passed({named.closed, io::by_names(named.examples, named.inputs)},
                                {.views = true}, "cpu");
      for (const auto& [argument, elements, view] : viewed_arguments(program, given.arguments)) {
        if (!view.is_blocked() && std::ranges::min(view.strides) < 0) return std::to_string(seed);
      }
    }
  }

  Scratch scratch;
};

TEST_F(RandomCommand, ADeviceThatAgreesLeavesOnlyTheReport) {
  const Words options{"--random", "6", "--seed", "18446744073709551612", "--device", "cpu"};
  const Fields report = run_json(check(options));
  EXPECT_EQ(report["/ok"], "true");
  EXPECT_EQ(report["/seed"], "18446744073709551612");
  EXPECT_EQ(report["/devices/0/programs"], "6");
  EXPECT_THAT(scratch.read("r.xml"), HasSubstr(R"(tests="1" failures="0" errors="0")"));
  EXPECT_TRUE(std::filesystem::is_empty(scratch / "failures"));
  EXPECT_THAT(run_topos(check(options)).out, ContainsRegex("cpu +6 programs in .*: ok\n"));
}

TEST_F(RandomCommand, RefusesOptionsThatDoNotApply) {
  const auto refusal = [](const Words& options, int status = 2) {
    const Outcome outcome = run_topos(Words{"check"} + options);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.err;
  };
  const Words random{"--random", "1"};
  EXPECT_THAT(refusal({}), HasSubstr("MODEL or --random is required"));
  EXPECT_THAT(refusal(random + Words{"random:32x1"}), HasSubstr("excludes"));
  EXPECT_THAT(refusal({"random:32x1", "--seed", "1"}), HasSubstr("--seed requires --random"));
  EXPECT_THAT(refusal(random + Words{"--seed", "-1"}), HasSubstr("found \"-1\""));
  EXPECT_THAT(refusal(random + Words{"--numerics", "fast"}),
              HasSubstr("expected --numerics exact"));
  EXPECT_THAT(refusal(random + Words{"--device", "cpu:0,cpu:1"}), HasSubstr("single devices"));
  EXPECT_THAT(refusal(random + Words{"--device", "emu32", "--require", "gpu"}, 3),
              HasSubstr("--require gpu"));
  EXPECT_THAT(refusal(random + Words{"--failures", scratch.write("file", "")}, 3),
              HasSubstr("cannot write"));
}

TEST_F(RandomCommand, APlantedWrongKernelIsFoundAndShrunk) {
  if (!has_emu32()) TOPOS_SKIP_FOR_WANT_OF("compilers", "emu32 is absent");
  const std::string planted =
      with_filtered_kernels(scratch, "sed 's/math::subtract(/math::add(/g'");
  const std::string seed = seed_of_short_program_with("subtract");
  const Outcome found =
      run_topos(check({"--random", "1", "--seed", seed, "--device", "emu32", "--json"}), planted);
  EXPECT_EQ(found.status, 1);
  EXPECT_THAT(found.err, StartsWith("topos: emu32 disagrees with the reference: seed " + seed +
                                    ", shrunk to 1 equation in "));
  const Fields report(found.out);
  EXPECT_THAT(report["/devices/0/failures/0/divergence/equation"], StartsWith("subtract f32"));
  EXPECT_THAT(scratch.read("r.xml"), HasSubstr("<failure message=\"seed " + seed));

  // The file alone shows the fault, and only where it lies.
  const std::string file = report["/devices/0/failures/0/file"];
  EXPECT_EQ(file, scratch / "failures/random-" + seed + "-emu32.topos");
  const Words again{"check", file, "--device", "cpu", "--device", "emu32"};
  const Fields alone(run_topos(again + Words{"--json"}, planted).out);
  EXPECT_THAT(alone.list("/devices", "/ok"), ElementsAreArray({"true", "false"}));
  EXPECT_GE(alone.number("/devices/1/divergence/first_element/ulps"), 1);
  EXPECT_THAT(run_topos(again, planted).out,
              ContainsRegex(
                  "first at equation 1 of 1, subtract .*, in the step \\(map; absorbs subtract.*: "
                  "result 0 .*is [-0-9.e]+; expected [-0-9.e]+ \\([0-9]+ ulp apart\\)"));
}

TEST_F(RandomCommand, AFaultThatNeedsAViewIsFoundAndSaidToNeedItsSeed) {
  if (!has_emu32()) TOPOS_SKIP_FOR_WANT_OF("compilers", "emu32 is absent");
  const std::string planted = with_filtered_kernels(scratch, "sed '/Axis<[0-9]*, -/q1'");
  const Outcome found = run_topos(
      check({"--random", "1", "--seed", seed_of_flipped_argument(), "--device", "emu32", "--json"}),
      planted);
  EXPECT_EQ(found.status, 3);
  EXPECT_THAT(found.err, HasSubstr("only --seed shows it again"));
  EXPECT_EQ(Fields(found.out)["/devices/0/failures/0/needs_seed"], "true");
}

TEST_F(RandomCommand, AFaultyDeviceIsGivenUpAndTheOthersStillRun) {
  if (!has_emu32()) TOPOS_SKIP_FOR_WANT_OF("compilers", "emu32 is absent");
  const Outcome outcome =
      run_topos(check({"--random", "12", "--device", "emu32", "--device", "cpu"}),
                with_filtered_kernels(scratch, "false"));
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("5 FAILED, so the rest were not run"),
                                 ContainsRegex("cpu +12 programs in .*: ok\n")));
  EXPECT_THAT(scratch.read("r.xml"), HasSubstr(R"(tests="2" failures="0" errors="1")"));
}

}  // namespace
}  // namespace topos::test
