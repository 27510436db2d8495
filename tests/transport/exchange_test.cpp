// Exchanges within one process.

#include <array>
#include <fstream>
#include <sstream>

#include <gmock/gmock.h>

#include "backends/gpu/backend.hpp"
#include "backends/gpu/driver/links_abi.h"
#include "backends/gpu/driver/loader.hpp"
#include "core/tensor/state.hpp"
#include "core/transport/fabric.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "tests/transport/members.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using detail::Incoming;
using detail::Outgoing;
using detail::Transport;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using Devices = std::vector<DeviceId>;

const Devices kEmulated{"emu32", "emu64"};

/// Member 0 sends `buffer`, and member 1 keeps what it gets in `received`.
std::vector<std::string> send_one(const Devices& devices, const detail::BufferRef& buffer,
                                  std::size_t expected_bytes, detail::BufferRef& received) {
  return run_members(devices, [&](Transport& transport, Member self) {
    if (self == 0) transport.exchange(0, {{Outgoing{1, buffer}}}, {});
    if (self == 1) received = transport.exchange(1, {}, {{Incoming{0, expected_bytes}}}).front();
  });
}

std::size_t crossed_bytes(DeviceId device) {
  auto& backend = static_cast<detail::gpu::GpuBackend&>(detail::backend_of(device));
  return detail::gpu::Submission(backend.context().streams).stream().crossed_bytes();
}

TEST(Exchange, JoinsHostDevices) { expect_all_to_all({"cpu:0", "cpu:1", "reference", "cpu:2"}); }

TEST(Exchange, JoinsLinkedCardsAndHostDevicesAtOnce) {
  expect_all_to_all({"emu64", "cpu", "emu32"});
}

TEST(Exchange, LinkedCardsCopyNothingThroughTheHost) {
  const auto errors = run_members(kEmulated, [](Transport& transport, Member self) {
    const DeviceId device = kEmulated[self];
    const Outgoing message{1 - self, holding(device, self == 0 ? "ping" : "pong")};
    const std::size_t before = crossed_bytes(device);
    const auto received = transport.exchange(self, {{message}}, {{Incoming{1 - self, 4}}});
    EXPECT_EQ(crossed_bytes(device), before);
    EXPECT_EQ(held_by(device, received.front()), self == 0 ? "pong" : "ping");
  });
  EXPECT_THAT(errors, ElementsAreArray({"", ""}));
}

TEST(Exchange, ALinkWaitsForTheStreamThatWroteItsMessage) {
  detail::BufferRef received;
  EXPECT_THAT(send_one(kEmulated, holding("emu32", "late"), 4, received),
              ElementsAreArray({"", ""}));
  EXPECT_EQ(held_by("emu64", received), "late");
}

TEST(Exchange, AFaultIsThrownWhereItsBufferIsSent) {
  for (const DeviceId receiver : {"emu64", "cpu"}) {
    const Tensor x = tensor<float>({1, -1}, {2}).to("emu32");
    const Tensor checked = jit([](const Tensor& given) {
      require(given > 0, "it is positive");
      return reshape(-given, {2, 1});
    })(x);
    detail::BufferRef received;
    EXPECT_THAT(send_one({"emu32", receiver}, detail::buffer_on(checked, "emu32"), 8, received),
                ElementsAreArray({HasSubstr("it is positive"), HasSubstr("another device")}));
  }
}

TEST(Exchange, SizesThatDifferAreAnError) {
  detail::BufferRef received;
  EXPECT_THAT(send_one({"cpu:0", "cpu:1"}, holding("cpu", "four"), 5, received),
              ElementsAre("", HasSubstr("cpu sent 4 bytes, but cpu:1 expected 5")));
  EXPECT_THAT(send_one(kEmulated, holding("emu32", "four"), 5, received),
              ElementsAreArray({HasSubstr("receive [5]"), HasSubstr("to send [4]")}));
}

TEST(Exchange, AMemberThatThrowsFreesTheOthersAndLeavesTheLinksSound) {
  const Devices devices{"emu32", "emu64", "cpu"};
  for (Member thrower = 0; thrower < devices.size(); ++thrower) {
    const auto errors = run_members(devices, [&](Transport& transport, Member self) {
      if (self == thrower) throw InputError("on purpose");
      const Member other = 3 - self - thrower;
      transport.exchange(self, {{Outgoing{other, holding(devices[self], "x")}}},
                         {{Incoming{other, 1}, Incoming{thrower, 1}}});
    });
    for (Member member = 0; member < devices.size(); ++member)
      EXPECT_THAT(errors[member], HasSubstr(member == thrower ? "on purpose" : "another device"));
    expect_all_to_all(kEmulated);
  }
}

TEST(Exchange, ALinkThatFailsIsReportedAndMadeAgain) {
  // The first card's buffer has an address on the second, which a link refuses.
  const detail::BufferRef first = holding("emu32", "four");
  const detail::BufferRef second = holding("emu64", "four");
  const std::array<detail::BufferRef, 2> messages{
      std::make_shared<detail::gpu::DeviceBuffer>(detail::gpu::on_device(first).writer(),
                                                  detail::gpu::on_device(second).data(), 4),
      second};
  const auto errors = run_members(kEmulated, [&](Transport& transport, Member self) {
    detail::backend_of(kEmulated[self]).counters();
    transport.exchange(self, {{Outgoing{1 - self, messages[self]}}}, {{Incoming{1 - self, 4}}});
  });
  EXPECT_THAT(errors,
              ElementsAreArray({HasSubstr("not within one allocation"), HasSubstr("link")}));
  expect_all_to_all(kEmulated);
}

TEST(Exchange, AWrongChoiceOfTransportIsNamed) {
  const ScopedVariable choice("TOPOS_TRANSPORT", "pigeons");
  EXPECT_THAT(thrown([] { detail::connect(Devices{"cuda:6", "cuda:7"}); }),
              HasSubstr("expected auto, direct or host"));
}

TEST(Exchange, InsistingOnLinksGivesTheReasonForHavingNone) {
  const ScopedVariable choice("TOPOS_TRANSPORT", "direct");
  EXPECT_THAT(thrown<DeviceError>([] { detail::connect(Devices{"cuda:98", "cuda:99"}); }),
              HasSubstr("cannot be linked: cuda:98 is absent"));
}

TEST(Nccl, IsBuiltAndLoadsWithEveryFunctionThatIsCalled) {
  namespace gpu = detail::gpu;
  const abi::Links* links = nullptr;
  try {
    links = gpu::load_table<abi::Links>("cuda", abi::kLinksEntryPoint, abi::kLinksVersion,
                                        gpu::plugin_directories());
  } catch (const DeviceError& error) {
    TOPOS_SKIP_FOR_WANT_OF("nccl", error.what());
  }
  // It loads the library and reads its version before it asks for the card, of which none has this
  // number.
  abi::CardAddress address{};
  ASSERT_NE(links->address(-1, &address), abi::Status::ok);
  const std::string error = gpu::Driver::load(gpu::DriverKind::cuda).table().last_error();
  if (links->open == nullptr || error.starts_with("cannot load"))
    TOPOS_SKIP_FOR_WANT_OF("nccl", error);
  EXPECT_THAT(error, testing::StartsWith("reading a card's slot"));
}

TEST(Nccl, JoinsTheCardsOfThisMachine) {
  Devices cards;
  for (const DeviceInfo& info : devices()) {
    if (info.present && info.id.is_gpu()) cards.push_back(info.id);
  }
  if (cards.size() < 2) TOPOS_SKIP_FOR_WANT_OF("gpus", "it needs two cards");
  const ScopedVariable choice("TOPOS_TRANSPORT", "direct");
  expect_all_to_all(cards);
  EXPECT_NE(detail::find_berths(cards).front().fabric, nullptr);
}

TEST(OneRank, LoadsNoMpi) {
  EXPECT_EQ(this_rank(), 0);
  EXPECT_EQ(rank_count(), 1);
  synchronize_ranks();
  EXPECT_EQ(job_devices("cpu:1,emu32"), (DeviceSet{"cpu:1", "emu32"}));
  EXPECT_EQ(job_devices("cpu@0"), DeviceSet{"cpu@0"});
  EXPECT_EQ(job_devices(), DeviceSet{default_device()});
  std::ostringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  EXPECT_THAT(maps.str(), testing::AllOf(HasSubstr("libc"), testing::Not(HasSubstr("libmpi"))));
}

TEST(OneRank, RefusesBadLists) {
  for (const char* list : {"", "cpu,", ",cpu", "cpu cpu:1", "cpu,cpu:0", "cpu@0,cpu:1"})
    EXPECT_THROW(job_devices(list), InputError) << list;
  EXPECT_THAT(thrown<DeviceError>([] { job_devices("cpu@0,cpu@1"); }),
              HasSubstr("cpu@1 is absent"));
}

}  // namespace
}  // namespace topos::test
