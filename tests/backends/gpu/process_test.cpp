// What a process decides once about its cards, and what `fork` and `exit` do to them.

#include <chrono>
#include <csignal>
#include <filesystem>
#include <latch>
#include <thread>

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/runtime/devices.hpp"
#include "core/transport/fabric.hpp"
#include "tests/backends/driver/fixture.hpp"
#include "tests/backends/gpu/support.hpp"
#include "tests/backends/new_process.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::AllOfArray;
using testing::ElementsAreArray;
using testing::HasSubstr;

/// Runs `body` in a child, which then exits as a program does. A hang ends in SIGALRM.
void in_forked_child(const std::function<void()>& body) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);
    body();
    exit_with_verdict();
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

/// For a new process that forks: its child abandons what the driver holds.
ScopedVariable allow_leaks() { return {"LSAN_OPTIONS", "detect_leaks=0"}; }

using ForkedCard = GpuTest;

TEST_P(ForkedCard, LetsAChildDropAResultWhoseCheckIsUnread) {
  const ScopedVariable leaks = allow_leaks();
  in_new_process([&] {
    const Tensor table = ones({3}).to(device()), index = scalar<std::int64_t>(1);
    Tensor unread = take(table, index);
    // Another thread merges the words of two results that are gone, and is slow about it.
    std::latch is_inside(1);
    std::thread merger([&] {
      std::array gone{take(table, index), take(table, index)};
      const int stream = detail::gpu::Submission(backend().context().streams).number();
      gone = {};
      backend().context().unread.merge_abandoned(stream, [&](const auto&, const auto&) {
        is_inside.count_down();
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      });
    });
    is_inside.wait();
    in_forked_child([&] { unread = Tensor(); });
    merger.join();
  });
}

TEST_P(ForkedCard, IsAnErrorInTheChildAndWorksOnInTheParent) {
  const ScopedVariable leaks = allow_leaks();
  in_new_process([&] {
    const auto centre = [](const Tensor& x) { return x - max(x); };
    std::optional site = jit(centre);
    Tensor x = tensor<int>({1, 2}, {2}).to(device());
    for (int call = 0; call < 3; ++call) (*site)(x);
    std::shared_ptr<const void> lent = lend(x);
    Tensor borrowed = borrow(lent.get(), DType::i32, {2}, {.device = device()});

    // Another thread is in the middle of a call.
    std::latch is_inside(1), may_leave(1);
    std::thread caller([&] {
      const detail::gpu::Submission submission(backend().context().streams);
      is_inside.count_down();
      may_leave.wait();
    });
    is_inside.wait();
    in_forked_child([&] {
      const std::vector<std::function<void()>> uses{
          [&] { (*site)(x); },        [&] { jit(centre)(borrowed); },
          [&] { x.to_bytes(); },      [&] { scalar(1).to(device()); },
          [&] { lend(x); },           [&] { synchronize(device()); },
          [&] { counters(device()); }};
      for (const auto& use : uses) EXPECT_THAT(thrown<DeviceError>(use), HasSubstr("fork"));
      borrowed = x = Tensor();
      lent.reset();
      site.reset();
      EXPECT_EQ((scalar(2).to("cpu") * 3).item<int>(), 6);
    });
    may_leave.count_down();
    caller.join();
    EXPECT_THAT((*site)(x).to_vector<int>(), ElementsAreArray({-1, 0}));
  });
}

TOPOS_ON_SETUPS(ForkedCard, kGpuSetups);

TEST(ForkedChild, MayStartADriverThatItsParentHasNot) {
  in_new_process(
      [] { in_forked_child([] { EXPECT_EQ((-scalar(2).to("emu32")).item<int>(), -2); }); });
}

TEST(UnknownCard, IsAbsentWithTheReasonAndIsPassedOverAloud) {
  const auto body = [] {
    const ScopedVariable old_card("TOPOS_EMULATOR_ARCHITECTURE", "emu7");
    const std::vector<DeviceInfo> all = devices();
    const DeviceInfo& info = *std::ranges::find(all, DeviceId("emu32"), &DeviceInfo::id);
    EXPECT_FALSE(info.present);
    EXPECT_THAT(info.description,
                AllOfArray({HasSubstr("H100 cannot be used"), HasSubstr("emu7")}));
    EXPECT_THAT(thrown<DeviceError>([] { scalar(1).to("emu32"); }),
                AllOfArray({HasSubstr("emu32 is absent"), HasSubstr("emu7")}));
    EXPECT_EQ(detail::first_usable(std::array{DeviceKind::emu32}), DeviceId("cpu"));
    EXPECT_EQ(detail::first_usable(std::array{DeviceKind::emu32, DeviceKind::emu64}),
              DeviceId("emu64"));
  };
  in_new_process(body, testing::MatchesRegex("topos: warning: [^\n]*emu32[^\n]*emu7[^\n]*\n"));
}

TEST(UnknownCard, WithNoCompilerIsPassedOverAloud) {
  const auto body = [] {
    const ScopedVariable compiler("TOPOS_EMULATOR_CXX", "no such compiler");
    EXPECT_EQ(detail::first_usable(std::array{DeviceKind::emu32}), DeviceId("cpu"));
  };
  in_new_process(body, HasSubstr("cannot run 'no such compiler'"));
}

const std::array<DeviceId, 2> kTwoCards{"emu32", "emu64"};

/// Sums over both cards, and says whether links carried that.
bool sums_over_links() {
  const Tensor x = tensor<int>({1, 2, 3, 4}, {4}).to(Placement::split({"emu32", "emu64"}, 0));
  EXPECT_EQ(sum(x).item<int>(), 10);
  return detail::find_berths(kTwoCards).front().fabric != nullptr;
}

TEST(CardLinks, ThatFailToStartLeaveTheWayThroughTheHost) {
  for (const char* fault : {"link:1", "link:2"}) {
    in_new_process([&] {
      const ScopedVariable failing("TOPOS_EMULATOR_FAULT", fault);
      EXPECT_FALSE(sums_over_links());
    });
  }
  in_new_process([] {
    const ScopedVariable failing("TOPOS_EMULATOR_FAULT", "link:2");
    const ScopedVariable insisting("TOPOS_TRANSPORT", "direct");
    EXPECT_THAT(thrown<DeviceError>([] { detail::find_berths(kTwoCards); }),
                AllOfArray({HasSubstr("cannot be linked"), HasSubstr("injected fault")}));
  });
}

/// An emulated link is a folder. A new process starts its test afresh, and takes the first one's
/// place for them.
class LinkFolders : public testing::Test {
 protected:
  static std::ptrdiff_t open_links() {
    const std::filesystem::directory_iterator entries(std::getenv("TOPOS_TEST_FOLDER"));
    return std::ranges::count_if(entries, [](const auto& entry) {
      return entry.path().filename().string().starts_with("topos-link");
    });
  }

  void link() const {
    const ScopedVariable temporary("TMPDIR", path_.c_str());
    EXPECT_TRUE(sums_over_links());
  }

 private:
  ScopedVariable leaks_ = allow_leaks();
  std::optional<detail::gpu::fixture::ScratchDirectory> folder_;
  const char* inherited_ = std::getenv("TOPOS_TEST_FOLDER");
  std::string path_ = inherited_ != nullptr ? inherited_ : folder_.emplace().path.string();
  ScopedVariable passed_on_{"TOPOS_TEST_FOLDER", path_.c_str()};
};

TEST_F(LinkFolders, AreFinishedWhenTheirProcessExitsButNotItsChild) {
  in_new_process([&] {
    // This runs after the library's handlers, and before anything could sweep the folders away.
    static const pid_t linker = getpid();
    std::atexit([] {
      if (getpid() == linker && open_links() > 0) std::_Exit(EXIT_FAILURE);
    });
    link();
    in_forked_child([] {});
    EXPECT_EQ(open_links(), 2);
  });
}

TEST_F(LinkFolders, DoNotOutliveAProcessThatASignalEnds) {
  const auto die_linked = [&] {
    link();
    if (open_links() == 2) raise(SIGTERM);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(die_linked(), testing::KilledBySignal(SIGTERM), "");
  for (int nap = 0; nap < 1000 && open_links() > 0; ++nap)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  EXPECT_EQ(open_links(), 0);
}

}  // namespace
}  // namespace topos::test
