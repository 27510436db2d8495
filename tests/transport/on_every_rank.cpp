// What ranks_test.cpp has mpirun start. By themselves these are disabled.

#include <csignal>
#include <cstdlib>

#include <gmock/gmock.h>
#include <omp.h>
#include <unistd.h>

#include "core/runtime/host_threads.hpp"
#include "core/shard/crew.hpp"
#include "core/transport/fabric.hpp"
#include "tests/support/devices.hpp"
#include "tests/transport/members.hpp"
#include "topos/error.hpp"
#include "topos/ranks.hpp"

namespace topos::test {
namespace {

std::vector<DeviceId> of_every_rank(std::string_view list) {
  const DeviceSet set = job_devices(list);
  return {set.begin(), set.end()};
}

TEST(DISABLED_Working, RanksAgreeOnTheirDevices) {
  ASSERT_EQ(rank_count(), 3);
  EXPECT_EQ(job_devices("cpu"), (DeviceSet{"cpu@0", "cpu@1", "cpu@2"}));
  EXPECT_EQ(job_devices(this_rank() == 1 ? "emu32,cpu:4" : "cpu"),
            (DeviceSet{"cpu@0", "emu32@1", "cpu:4@1", "cpu@2"}));
}

TEST(DISABLED_Working, RanksShareTheCores) {
  EXPECT_EQ(detail::host_threads(), std::max(omp_get_num_procs() / rank_count(), 1));
}

TEST(DISABLED_Working, HostDevicesExchange) {
  expect_all_to_all(of_every_rank("cpu"));
  expect_all_to_all(of_every_rank("cpu:0,cpu:1"));
}

TEST(DISABLED_Working, LinkedCardsExchange) {
  const std::vector<DeviceId> devices = of_every_rank("emu64,cpu,emu32");
  expect_all_to_all(devices);
  EXPECT_NE(detail::find_berths(devices).front().fabric, nullptr);
}

TEST(DISABLED_Working, CardsThatOneRankWillNotLinkUseTheHost) {
  const ScopedVariable choice("TOPOS_TRANSPORT", this_rank() == 2 ? "host" : "auto");
  const std::vector<DeviceId> devices = of_every_rank("emu32");
  expect_all_to_all(devices);
  EXPECT_EQ(detail::find_berths(devices).front().fabric, nullptr);
}

TEST(DISABLED_Working, SomeRanksExchangeWithoutTheRest) {
  if (this_rank() != 1) expect_all_to_all({"emu32@2", "emu64@0"});
  synchronize_ranks();
}

/// Rank 1 does `mishap` while the others wait for it over `list`. They end as `topos` would.
void wait_in_vain(std::string_view list, const std::function<void()>& mishap) {
  const std::vector<DeviceId> devices = of_every_rank(list);
  expect_all_to_all(devices);
  const auto errors = run_members(devices, [&](detail::Transport& transport, Member self) {
    if (self == 1) {
      mishap();
    } else {
      transport.exchange(self, {}, {{detail::Incoming{1, 1}}});
    }
  });
  if (errors[this_rank()].empty()) return;
  fmt::print(stderr, "{}\n", errors[this_rank()]);
  std::exit(3);
}

TEST(DISABLED_Mishap, Throws) {
  wait_in_vain("emu32", [] { throw InputError("on purpose"); });
}

TEST(DISABLED_Mishap, ReturnsEarly) {
  wait_in_vain("cpu", [] {});
}

TEST(DISABLED_Mishap, IsKilled) {
  wait_in_vain("cpu", [] { std::raise(SIGKILL); });
}

TEST(DISABLED_Mishap, FailsWhileTheOthersAreBusy) {
  if (this_rank() == 1) std::exit(5);
  pause();
}

TEST(DISABLED_Mishap, NeverJoins) {
  if (std::getenv("OMPI_COMM_WORLD_RANK") == std::string_view("1")) return;
  sleep(1);
  synchronize_ranks();
}

TEST(DISABLED_Mishap, MakesAnotherCall) {
  if (this_rank() == 1) {
    job_devices("cpu");
  } else {
    synchronize_ranks();
  }
}

}  // namespace
}  // namespace topos::test
