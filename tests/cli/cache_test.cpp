// What the command compiles is kept only where no other user can change it, and nowhere else.

#include <csignal>

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/cli/altered_compiler.hpp"
#include "tests/cli/command.hpp"
#include "tests/support/require.hpp"

namespace topos::test {
namespace {

using testing::AllOfArray;
using testing::HasSubstr;
using testing::StartsWith;

class CacheCommand : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_emu32()) TOPOS_SKIP_FOR_WANT_OF("compilers", "emu32 is absent");
  }

  static mode_t mode_of(const std::string& path) {
    return static_cast<mode_t>(std::filesystem::status(path).permissions());
  }
  std::string code_file() const { return std::filesystem::directory_iterator(folder)->path(); }

  void expect_served() const { run_json(run + Words{"--cached-only"}); }
  void expect_refused(const std::string& reason) const {
    const Outcome outcome = run_topos(run + Words{"--cached-only"});
    EXPECT_EQ(outcome.status, 3);
    EXPECT_THAT(outcome.err, AllOfArray({HasSubstr("is not used: "), HasSubstr(reason)}));
  }

  Scratch scratch;
  std::string parent = std::filesystem::canonical(scratch.path()) / "parent";
  std::string folder = parent + "/kernels";
  Words model{"random:32x1", "--batch", "2", "--cache", folder};
  Words run = Words{"run", "--device", "emu32"} + model;
  Words compile = Words{"compile", "--arch", "emu32"} + model;
};

TEST_F(CacheCommand, IsMadePrivateAndIsUsedOnlyWhileOthersCannotWrite) {
  run_json(compile, "umask 000");
  EXPECT_EQ(mode_of(parent), 0700U);
  EXPECT_EQ(mode_of(folder), 0700U);
  EXPECT_EQ(mode_of(code_file()), 0644U);
  for (const auto& [path, mode] :
       {std::pair{parent, 0777}, {folder, 0703}, {folder, 01777}, {code_file(), 0646}}) {
    const mode_t before = mode_of(path);
    chmod(path.c_str(), mode);
    expect_refused("other users can write to " + path + " (");
    chmod(path.c_str(), before);
  }
  chmod(parent.c_str(), 01777);
  chmod(folder.c_str(), 0555);
  expect_served();

  chmod(folder.c_str(), 0777);
  const Outcome slower = run_topos(run);
  EXPECT_EQ(slower.status, 0);
  EXPECT_THAT(slower.err, StartsWith("topos: warning: the kernel cache in " + folder));
  EXPECT_EQ(std::ranges::count(slower.err, '\n'), 1);
  EXPECT_THAT(run_topos(compile).err, HasSubstr("(mode 777)"));
}

TEST_F(CacheCommand, IsNotTakenFromAnotherOwnerOrGroup) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can give a file away";
  run_json(compile);
  for (const std::string& path : {parent, folder, code_file()}) {
    ASSERT_EQ(chown(path.c_str(), 4321, 0), 0);
    expect_refused(path + " belongs to another user");
    ASSERT_EQ(chown(path.c_str(), 0, 0), 0);
  }
  expect_served();
  chmod(folder.c_str(), 0770);
  expect_refused("(mode 770)");
}

TEST_F(CacheCommand, CompilingMakesNoTemporaryFileToLeaveBehind) {
  const Scratch temporary;
  const auto untouched = std::filesystem::file_time_type::clock::now() - std::chrono::hours(1);
  std::filesystem::last_write_time(temporary.path(), untouched);
  const auto stamp = std::filesystem::last_write_time(temporary.path());
  const std::string setup = "export TMPDIR=" + temporary.path();

  const std::string ends_the_command = with_filtered_kernels(scratch, "kill -TERM $PPID; false");
  EXPECT_EQ(run_topos(run, setup + "; " + ends_the_command).status, -SIGTERM);
  EXPECT_FALSE(std::filesystem::exists(parent));
  run_json(run, setup);
  EXPECT_TRUE(std::filesystem::last_write_time(temporary.path()) == stamp);
}

}  // namespace
}  // namespace topos::test
