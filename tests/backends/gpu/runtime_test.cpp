// What a call costs, and how calls share a device.

#include <bit>
#include <cstring>
#include <latch>
#include <thread>

#include <gmock/gmock.h>

#include "tests/backends/gpu/support.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::AllOfArray;
using testing::HasSubstr;

/// Three steps, with values in the arena between them.
Tensor centred(const Tensor& x) { return x - sum(x * max(x, {0}), {0}); }

bool same_bits(const Tensor& found, const Tensor& expected) {
  return compare({found}, {expected}).ok();
}

/// The largest limit under which nothing more can be allocated, found a bit at a time.
std::size_t emulator_memory_in_use(const detail::gpu::Device& card) {
  std::size_t used = 0;
  for (std::size_t bit = std::bit_floor(card.limits.memory_bytes); bit > 0; bit /= 2) {
    const ScopedVariable memory("TOPOS_EMULATOR_MEMORY", std::to_string(used + bit).c_str());
    try {
      const detail::gpu::Allocation probe(card, 1);
    } catch (const detail::gpu::OutOfMemory&) {
      used += bit;
    }
  }
  return used;
}

class GpuRuntime : public GpuTest {
 protected:
  Tensor input() { return random_.tensor({6, 10}).to(device()); }
  static Tensor expected_of(const Tensor& x) { return jit(centred)(x.to("reference")); }
  std::int64_t replays() const { return backend().context().replays; }
  bool captures() const { return backend().context().device.captures_graphs; }
};

TEST_P(GpuRuntime, AScanNeverWaitsAndALoopReadsOnlyItsPredicate) {
  const auto site = jit([](const Tensor& x) {
    const auto step = [](const Tensor& c, const Tensor& /*number*/) {
      return std::pair{tanh(c - sum(c)), std::tuple{}};
    };
    const auto count_up = [](const Tensor& n) { return n + 1; };
    return std::pair{scan(step, x, iota(20)).first,
                     iterate(9, [](const Tensor& n) { return n >= 3; }, count_up, sum(x * 0))};
  });
  const Tensor x = input();
  const Tensor expected = site(x.to("reference")).first;
  site(x);
  const std::int64_t read_backs = backend().context().read_backs;
  const std::int64_t replayed = replays();
  EXPECT_EQ(cost_of([&] { site(x); }).allocations, 0);
  EXPECT_EQ(backend().context().read_backs - read_backs, 3 + 1);
  EXPECT_GE(replays() - replayed, captures() ? 20 : 0);
  EXPECT_TRUE(same_bits(site(x).first, expected));
}

TEST_P(GpuRuntime, AWarmCallAllocatesAndCompilesNothingAndReplaysOneGraph) {
  const auto site = jit(centred);
  const Tensor first = input();
  const Tensor second = input();
  site(first);
  const std::int64_t replays_before = replays();
  Tensor result;
  const DeviceCounters cost = cost_of([&] {
    site(first);
    result = site(second);
  });
  EXPECT_EQ(cost.allocations, 0);
  EXPECT_EQ(cost.compilations, 0);
  EXPECT_EQ(cost.launches, 2 * site.plan(first).steps);
  EXPECT_EQ(cost.live_bytes, 6 * 10 * sizeof(float));
  EXPECT_EQ(replays() - replays_before, captures() ? 2 : 0);
  EXPECT_TRUE(same_bits(result, expected_of(second)));
}

TEST_P(GpuRuntime, AWarmCallDoesNotWait) {
  if (device().is_gpu()) GTEST_SKIP() << "only an emulator holds work back until a wait";
  const auto site = jit(centred);
  const Tensor x = input();
  site(x);
  const detail::gpu::Event earlier_work = mark();
  site(site(x));
  EXPECT_FALSE(earlier_work.done());
}

TEST_P(GpuRuntime, AnUploadDoesNotWait) {
  if (device().is_gpu()) GTEST_SKIP() << "only an emulator holds work back until a wait";
  const auto site = jit(centred);
  site(input());
  const detail::gpu::Event earlier_work = mark();
  const Tensor x = input();
  std::vector<int> own(5, 3);
  const Tensor copy = borrow(own.data(), {5}).to(device());
  own.assign(5, 0);
  EXPECT_FALSE(earlier_work.done());
  EXPECT_THAT(copy.to_vector<int>(), testing::Each(3));
}

TEST_P(GpuRuntime, UploadsGoRoundTheStagingRingUnharmed) {
  using detail::gpu::StagingRing;
  // Each ends within a page, and together they go round the largest ring more than once.
  constexpr std::int64_t kUploadBytes = 5 * StagingRing::kPageBytes / 2 + 1;
  constexpr int kUploads = StagingRing::kMostPages / 2;
  const std::vector<std::byte> noise = random_.tensor({1021}, DType::u8).to_bytes();
  std::vector<std::byte> bytes;
  while (std::ssize(bytes) < kUploadBytes + kUploads)
    bytes.insert(bytes.end(), noise.begin(), noise.end());
  Tensors uploaded;
  for (int first = 0; first < kUploads; ++first)
    uploaded.push_back(borrow(&bytes[first], DType::u8, {kUploadBytes}).to(device()));
  for (int first = 0; first < kUploads; ++first)
    EXPECT_EQ(std::memcmp(uploaded[first].to_bytes().data(), &bytes[first], kUploadBytes), 0)
        << first;
}

TEST_P(GpuRuntime, ASpoiledCaptureFailsNoCallAndALaterOneSucceeds) {
  if (device().is_gpu()) GTEST_SKIP() << "only an emulator spoils a capture on request";
  const auto site = jit(centred);
  const Tensor x = input();
  const Tensor expected = expected_of(x);
  const std::int64_t replays_before = replays();
  {
    const ScopedVariable spoiled("TOPOS_EMULATOR_FAULT", "capture:1+");
    for (int call = 0; call < 4; ++call) EXPECT_TRUE(same_bits(site(x), expected)) << call;
  }
  EXPECT_EQ(replays(), replays_before);
  EXPECT_TRUE(same_bits(site(x), expected));
  EXPECT_EQ(replays(), replays_before + 1);
}

TEST_P(GpuRuntime, QueuedCallsEachSeeTheirOwnArgumentsAndResults) {
  const auto site = jit(centred);
  Tensors inputs;
  Tensors results;
  for (int call = 0; call < 8; ++call) {
    inputs.push_back(input());
    results.push_back(site(inputs.back()));
  }
  for (int call = 0; call < 8; ++call) {
    EXPECT_TRUE(same_bits(results[call], expected_of(inputs[call]))) << call;
  }
}

TEST_P(GpuRuntime, ATableLongerThanOneWriteReachesEveryArgument) {
  Tensors terms;
  for (int term = 0; term < 150; ++term) terms.push_back(scalar(term).to(device()));
  const auto negated = jit([](Tensors values) {
    for (Tensor& value : values) value = -value;
    return values;
  });
  negated(terms);
  std::ranges::reverse(terms);
  const Tensors results = negated(terms);
  for (int term = 0; term < 150; ++term) EXPECT_EQ(results[term].item<int>(), term - 149);
}

TEST_P(GpuRuntime, NewPatternsCompileNothingAndAreUploadedOnce) {
  const auto product = jit([](const Tensor& x, const SparseTensor& w) { return matmul(x, w); });
  const Tensor x = input();
  product(x, random_.sparse({10, 30}, 100));
  const SparseTensor hub =
      transposed(random_.sparse({30, 10}, [](auto line) { return line == 4 ? 700 : 10; }));
  Tensor result;
  const DeviceCounters first = cost_of([&] { result = product(x, hub); });
  const DeviceCounters second = cost_of([&] { product(x, hub); });
  EXPECT_EQ(first.compilations, 0);
  EXPECT_GT(first.launches, second.launches);
  EXPECT_EQ(second.live_bytes, 0);
  EXPECT_EQ(second.executed_edges, 6 * hub.entries());
  EXPECT_TRUE(same_bits(result, product(x.to("reference"), hub)));
}

TEST_P(GpuRuntime, TheVendorsProductFollowsItsOperandsToNewAddresses) {
  const SparseTensor matrix = layer_of(random_, 10, 3);
  const auto layer = [&](const Tensor& x) { return relu(matmul(x, matrix) + 1); };
  const auto site = jit(layer, {.numerics = Numerics::fast});
  const Tensors inputs{input(), input()};
  const std::int64_t replays_before = replays();
  for (int call = 0; call < 8; ++call) {
    const Tensor& x = inputs[call % 2];
    EXPECT_TRUE(compare({site(x)}, {layer(x.to("reference"))}, Numerics::fast).ok()) << call;
  }
  EXPECT_EQ(replays() > replays_before, captures());
}

TEST_P(GpuRuntime, ThreadsCallOneSiteAtOnce) {
  constexpr int kThreads = 4;
  const auto site = jit(centred);
  Tensors values;
  for (int thread = 0; thread < kThreads; ++thread) values.push_back(input());
  const Tensors inputs = values;
  std::latch all_have_streams(kThreads);
  std::vector<std::jthread> threads;
  for (Tensor& value : values) {
    threads.emplace_back([&] {
      value = site(value);
      all_have_streams.arrive_and_wait();
      value = site(site(value));
    });
  }
  threads.clear();
  for (int thread = 0; thread < kThreads; ++thread) {
    EXPECT_TRUE(same_bits(values[thread], expected_of(expected_of(expected_of(inputs[thread])))));
  }
}

TEST_P(GpuRuntime, MemoryThatAnotherStreamStillReadsIsNotOverwritten) {
  const auto site = jit(centred);
  const Tensor x = input();
  Tensor shared = site(x);
  Tensor result;
  std::jthread([&] { result = site(shared); }).join();
  // The other stream's call is still queued when this one takes the memory back and writes it.
  shared = Tensor();
  input().to_bytes();
  EXPECT_TRUE(same_bits(result, expected_of(expected_of(x))));
}

TEST_P(GpuRuntime, ExhaustedMemoryIsAnErrorThatLeavesTheDeviceWorking) {
  const auto huge = jit([](const Tensor& x) { return broadcast_to(x, {1 << 20, 1 << 20}) + 1; });
  EXPECT_THAT(thrown<DeviceError>([&] { huge(scalar(1.0F).to(device())); }),
              AllOfArray({HasSubstr(to_string(device()) + ": out of memory"),
                          HasSubstr("4398046511104 bytes")}));
  const Tensor x = input();
  EXPECT_TRUE(same_bits(jit(centred)(x), expected_of(x)));
}

TEST_P(GpuRuntime, ThePoolGivesItsFreeMemoryBackBeforeItFails) {
  if (device().is_gpu()) GTEST_SKIP() << "only an emulator's memory can be made small";
  constexpr std::size_t kMiB = 1 << 20;
  const detail::gpu::Device& card = backend().context().device;
  const std::string limit = std::to_string(emulator_memory_in_use(card) + 8 * kMiB);
  const ScopedVariable memory("TOPOS_EMULATOR_MEMORY", limit.c_str());
  detail::gpu::Pool pool(card);
  pool.give_back(0, 4 * kMiB, pool.take(0, 4 * kMiB));
  const detail::gpu::Block larger = pool.take(0, 5 * kMiB);
  EXPECT_EQ(larger.memory.size(), 5 * kMiB);
  EXPECT_THROW(pool.take(0, 4 * kMiB), DeviceError);
}

TEST_P(GpuRuntime, ResizingTruncatesOrAddsZeros) {
  const auto buffer = detail::buffer_on(tensor<int>({4, 5, 6}, {3}), device());
  const auto resized_to = [&](std::int64_t length) {
    const auto copy = backend().download(backend().resized(buffer, length * sizeof(int)));
    return detail::host_tensor(DType::i32, {length}, copy).to_vector<int>();
  };
  EXPECT_THAT(resized_to(5), testing::ElementsAreArray({4, 5, 6, 0, 0}));
  EXPECT_THAT(resized_to(2), testing::ElementsAreArray({4, 5}));
  EXPECT_THAT(resized_to(0), testing::IsEmpty());
}

TOPOS_ON_SETUPS(GpuRuntime, kGpuSetups);

TEST(GpuDevices, AnAbsentOneIsAnErrorThatSaysWhy) {
  EXPECT_THAT(thrown<DeviceError>([] { scalar(1).to("cuda:99"); }),
              HasSubstr("cuda:99 is absent: "));
  EXPECT_THAT(thrown<DeviceError>([] { scalar(1).to("emu64:1"); }),
              HasSubstr("the last of its kind is emu64"));
}

}  // namespace
}  // namespace topos::test
