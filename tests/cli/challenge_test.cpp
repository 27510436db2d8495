// The main job, end to end: the right survivors, and one digest however it is run.

#include <gmock/gmock.h>

#include "tests/cli/command.hpp"
#include "tests/io/files.hpp"

namespace topos::test {
namespace {

using testing::HasSubstr;

Words challenge() {
  return {real_file("challenge/layers"),
          "--input",
          real_file("challenge/images.mtx"),
          "--bias",
          "-0.3",
          "--cap",
          "32"};
}

/// The first field of each line of data in a Matrix Market file.
Words listed_rows(const std::string& path) {
  std::ifstream file(path);
  Words rows;
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with('%')) rows.push_back(line.substr(0, line.find(' ')));
  }
  rows.erase(rows.begin());
  return rows;
}

void expect_one_digest(const Words& model) {
  const Fields checked = run_json(Words{"check"} + model);
  const std::string& expected = checked["/expected_digest"];
  EXPECT_THAT(checked.list("/devices", "/device"), testing::Contains("cpu"));
  EXPECT_THAT(checked.list("/devices", "/digest"), testing::Each(expected));

  for (const std::string target : {"avx512", "avx2", "baseline"}) {
    for (const std::string threads : {"1", "2"}) {
      std::string setup = "export TOPOS_CPU_TARGET=" + target;
      setup += " OMP_NUM_THREADS=" + threads;
      const Outcome outcome = run_topos(Words{"run", "--json"} + model, setup);
      if (outcome.status == 3 && target != "baseline") {
        EXPECT_THAT(outcome.err, HasSubstr(target));  // This processor lacks it.
      } else {
        EXPECT_EQ(Fields(outcome.out)["/digest"], expected) << setup;
      }
    }
  }
}

TEST(Challenge, LeavesExactlyTheOfficialImagesAlive) {
  TOPOS_SKIP_WITHOUT_REAL("challenge");
  const Words official = listed_rows(real_file("challenge/categories.mtx"));
  ASSERT_EQ(official.size(), 19);
  const Fields run = run_json(Words{"run", "--check"} + challenge());
  EXPECT_EQ(run.list("/alive_rows"), official);
  EXPECT_EQ(run["/check/ok"], "true");
  EXPECT_EQ(run.number("/nominal_edges"), 1200.0 * 30 * 32768);
  EXPECT_LT(run.number("/executed_edges"), run.number("/nominal_edges") / 2);
}

TEST(Challenge, ThreeRealLayersGiveOneDigestEverywhere) {
  TOPOS_SKIP_WITHOUT_REAL("challenge");
  const Words model = challenge() + Words{"--layers", "3"};
  EXPECT_EQ(run_json(Words{"run"} + model)["/alive"], "415");
  expect_one_digest(model);
}

TEST(Challenge, RandomWeightsGiveOneDigestEverywhere) {
  expect_one_digest({"random:200x5", "--batch", "70", "--bias", "-0.01"});
}

}  // namespace
}  // namespace topos::test
