#pragma once

#include <filesystem>
#include <string>

#include <fmt/format.h>

#include "tests/cli/command.hpp"
#include "tests/io/files.hpp"
#include "tests/support/require.hpp"

namespace topos::test {

/// For tests that start several ranks.
class JobTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!exists(launcher()) || std::system("command -v mpirun >/dev/null") != 0)
      TOPOS_SKIP_FOR_WANT_OF("mpi", "it needs Open MPI");
  }

  /// The `setup` of a command that makes it this many ranks.
  static std::string on_ranks(int count) {
    return fmt::format(R"(set -- '{}' {} "$@")", launcher().string(), count);
  }

  /// Runs on each rank the disabled tests that `filter` names.
  Outcome run_cases(int ranks, const std::string& filter) const {
    return run_program(
        this_program(),
        {"--gtest_also_run_disabled_tests", "--gtest_color=no",
         "--gtest_filter=DISABLED_" + filter},
        fmt::format(
            "unset GTEST_TOTAL_SHARDS GTEST_SHARD_INDEX OMP_NUM_THREADS; export TMPDIR='{}'; {}",
            temporary_.path(), on_ranks(ranks)));
  }

  Scratch temporary_;

 private:
  static std::filesystem::path launcher() {
    return this_program().replace_filename("topos_test_mpirun");
  }
};

}  // namespace topos::test
