// A program that has GPU work of its own. The emulator runs work as late as it may, so a missing
// order between two streams shows as stale or poisoned data.

#include <algorithm>
#include <bit>
#include <span>
#include <thread>

#include <gmock/gmock.h>

#include "tests/backends/gpu/support.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::Each;

class CallersStream : public GpuTest {
 protected:
  static constexpr std::int64_t kCount = 8;
  static constexpr std::size_t kBytes = kCount * sizeof(int);
  /// An int whose bytes are all 1.
  static constexpr int kOnes = 0x01010101;

  const detail::gpu::Device& card() const { return backend().context().device; }
  Tensor borrowed(const detail::gpu::Allocation& memory, int skipped = 0) const {
    return borrow(memory.data<int>() + skipped, {kCount}, {.device = device()});
  }

  const Site<Tensor (*)(const Tensor&)> twice_ = jit(+[](const Tensor& x) { return x * 2; });
};

TEST_P(CallersStream, CarriesTheLibrarysWorkInOrderWithItsOwn) {
  detail::gpu::Stream stream(card());
  const detail::gpu::Allocation memory(card(), 2 * kBytes);
  const detail::gpu::PinnedMemory host(card(), 3 * kBytes);
  const auto found = [&](int round) {
    return std::span(host.data<int>() + round * kCount, kCount);
  };
  std::ranges::fill(found(2), 0);
  {
    const StreamScope scope(device(), stream.handle());
    for (int round = 0; round < 3; ++round) {
      stream.fill(memory.data(), round + 1, 2 * kBytes);
      // The last round starts off the device's alignment.
      const auto result = lend(twice_(borrowed(memory, round / 2)));
      stream.download(found(round).data(), result.get(), kBytes);
    }
  }
  if (!device().is_gpu()) {
    EXPECT_EQ(found(2).front(), 0) << "something waited";
  }
  stream.wait();
  for (int round = 0; round < 3; ++round)
    EXPECT_EQ(std::ranges::count(found(round), 2 * (round + 1) * kOnes), kCount) << round;
}

TEST_P(CallersStream, FollowsWorkBeforeItsScopeAndIsFollowedByWorkAfter) {
  Tensor x = twice_(tensor(std::vector<int>(kCount, 1), {kCount}).to(device()));
  detail::gpu::Stream stream(card());
  {
    const StreamScope scope(device(), stream.handle());
    x = twice_(x);
  }
  EXPECT_THAT(twice_(x).to_vector<int>(), Each(8));
}

TEST_P(CallersStream, MayBeDestroyedOnceItsScopeHasEnded) {
  Tensor x = tensor(std::vector<int>(kCount, 1), {kCount}).to(device());
  for (int round = 0; round < 2; ++round) {
    detail::gpu::Stream stream(card());
    const StreamScope scope(device(), stream.handle());
    x = twice_(x);
  }
  std::jthread([&] { EXPECT_THAT(twice_(x).to_vector<int>(), Each(8)); }).join();
  EXPECT_THAT(x.to_vector<int>(), Each(4));
}

TEST_P(CallersStream, MayReuseMemoryThatAnotherThreadHasRead) {
  detail::gpu::Stream stream(card());
  const detail::gpu::Allocation memory(card(), kBytes);
  const StreamScope scope(device(), stream.handle());
  stream.fill(memory.data(), 1, kBytes);
  Tensor result;
  {
    const Tensor x = borrowed(memory);
    std::thread([&] { result = twice_(x); }).join();
  }
  stream.fill(memory.data(), 0, kBytes);
  stream.wait();
  EXPECT_THAT(result.to_vector<int>(), Each(2 * kOnes));
}

TEST_P(CallersStream, WithoutAScopeMemoryIsReadBeforeItIsGivenBackAndIsNotDonated) {
  detail::gpu::Stream stream(card());
  const detail::gpu::Allocation memory(card(), kBytes);
  stream.fill(memory.data(), 1, kBytes);
  stream.wait();
  const Tensor result = twice_(borrowed(memory));
  std::array<int, kCount> kept{};
  stream.download(kept.data(), memory.data(), kBytes);
  stream.fill(memory.data(), 0, kBytes);
  stream.wait();
  EXPECT_THAT(kept, Each(kOnes));
  EXPECT_THAT(result.to_vector<int>(), Each(2 * kOnes));

  std::vector<int> host(kCount, 3);
  const Tensor moved = borrow(host.data(), {kCount}).to(device());
  host.assign(kCount, 0);
  EXPECT_THAT(moved.to_vector<int>(), Each(3));
}

TEST_P(CallersStream, LentMemoryIsNotReusedBeforeTheCallerHasReadIt) {
  detail::gpu::Stream stream(card());
  const Tensor x = tensor(std::vector<int>(kCount, 1), {kCount}).to(device());
  const detail::gpu::PinnedMemory found(card(), kBytes);
  stream.download(found.data(), lend(twice_(x)).get(), kBytes);
  EXPECT_THAT(twice_(twice_(x)).to_vector<int>(), Each(4));
  stream.wait();
  EXPECT_THAT(std::vector(found.data<int>(), found.data<int>() + kCount), Each(2));
}

// The owner acts as PyTorch's allocator does: it gives the memory straight to another stream.
TEST_P(CallersStream, AnOwnerHasItsMemoryBackOnlyOnceItHasBeenRead) {
  detail::gpu::Stream stream(card());
  detail::gpu::Stream owners(card());
  const detail::gpu::Allocation memory(card(), kBytes);
  int releases = 0;
  const auto reuse = [&] {
    owners.fill(memory.data(), 0, kBytes);
    owners.wait();
    ++releases;
  };
  twice_(borrowed(memory));
  for (const bool by_dlpack : {false, true}) {
    releases = 0;
    owners.fill(memory.data(), 1, kBytes);
    owners.wait();
    Tensor result;
    {
      const StreamScope scope(device(), stream.handle());
      {
        const Tensor x =
            borrow(memory.data<int>(), {kCount}, {.device = device(), .release = reuse});
        result = twice_(by_dlpack ? from_dlpack(to_dlpack(x)) : x);
      }
      EXPECT_TRUE(releases == 0 || device().is_gpu()) << "something waited";
    }
    EXPECT_EQ(releases, 1);
    EXPECT_THAT(result.to_vector<int>(), Each(2 * kOnes));
  }
}

TEST_P(CallersStream, ALongScopeGivesMemoryBackAsItsReadersFinish) {
  detail::gpu::Stream stream(card());
  const detail::gpu::Allocation memory(card(), kBytes);
  int releases = 0;
  const StreamScope scope(device(), stream.handle());
  const auto call = [&] {
    return twice_(
        borrow(memory.data<int>(), {kCount}, {.device = device(), .release = [&] { ++releases; }}));
  };
  call();
  synchronize(device());
  EXPECT_EQ(releases, 1);
  const Tensor result = call();
  result.to_bytes();
  EXPECT_EQ(releases, 2);
  for (int round = 0; round < 5; ++round) {
    call();
    stream.wait();
  }
  EXPECT_GE(releases, 6);
}

TEST_P(CallersStream, MinusOneIsNoStreamAndNothingWaits) {
  const auto stream_numbered = [](std::intptr_t number) { return std::bit_cast<void*>(number); };
  const Tensor x = tensor(std::vector<int>(kCount, 1), {kCount}).to(device());
  twice_(x);
  detail::gpu::Stream stream(card());
  const StreamScope outer(device(), stream.handle());
  const StreamScope scope(device(), stream_numbered(-1));
  const Tensor y = twice_(x);
  const detail::gpu::Event computed = mark();
  const auto lent = lend(y);
  EXPECT_TRUE(!computed.done() || device().is_gpu()) << "something waited";
  synchronize(device());
  std::array<int, kCount> found{};
  stream.download(found.data(), lent.get(), kBytes);
  stream.wait();
  EXPECT_THAT(found, Each(2));
  EXPECT_THAT(from_dlpack(to_dlpack(twice_(y))).to_vector<int>(), Each(4));
  EXPECT_THROW(StreamScope(device(), stream_numbered(-2)), InputError);
  EXPECT_THROW(StreamScope("cpu", stream_numbered(-1)), InputError);
}

TEST_P(CallersStream, MayBeDestroyedWhileItsUploadsHoldStagingMemory) {
  const std::vector<int> values(detail::gpu::StagingRing::kPageBytes / sizeof(int) + 1, 7);
  Tensors uploaded;
  for (int round = 0; round < 3; ++round) {
    detail::gpu::Stream stream(card());
    const StreamScope scope(device(), stream.handle());
    uploaded.push_back(tensor(values, {std::ssize(values)}).to(device()));
  }
  for (const Tensor& x : uploaded) EXPECT_TRUE(x.to_vector<int>() == values);
}

TEST_P(CallersStream, IsRefusedWhileItCapturesAGraph) {
  if (!card().captures_graphs) GTEST_SKIP() << "the driver cannot capture";
  const Tensor x = tensor(std::vector<int>(kCount, 1), {kCount}).to(device());
  detail::gpu::Stream stream(card());
  const StreamScope scope(device(), stream.handle());
  const Tensor y = twice_(x);
  EXPECT_THAT(thrown<DeviceError>([&] { stream.capture([&] { twice_(y); }); }),
              testing::HasSubstr("not allowed while a graph is being captured"));
  EXPECT_THAT(twice_(y).to_vector<int>(), Each(4));
}

TOPOS_ON_SETUPS(CallersStream, kGpuSetups);

}  // namespace
}  // namespace topos::test
