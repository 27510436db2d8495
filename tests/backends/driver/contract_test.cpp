// What driver.hpp and kernels/simt.hpp promise, on every device present.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>

#include "tests/backends/driver/fixture.hpp"
#include "tests/backends/driver/simt_kernels.hpp"

namespace topos::detail::gpu::fixture {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr Launch kOneBlock{.block = {64}};

class DriverContract : public OnDevice {
 protected:
  Kernel kernel(const std::string& name, std::size_t shared_bytes = 0) {
    if (!module_) {
      module_.emplace(load(kSimtKernels));
    }
    return module_->kernel(name, shared_bytes);
  }

  std::vector<float> arithmetic(float a, float b, float c) {
    const Allocation in = upload<float>({a, b, c});
    const Allocation out = zeros(4);
    stream().launch(kernel("arithmetic"), {}, Arguments{out.data<int>(), in.data<int>()});
    return download<float>(out);
  }

  /// [[0, 2, 0, 1], [0, 0, 0, 0], [3, 0, -1, 0]] times [[1, 2], [3, 4], [5, 6], [7, 8]].
  template <class T>
  void check_product(Scalar scalar, Order order) {
    const bool by_rows = order == Order::row_major;
    const Allocation offsets = upload<int>({0, 2, 2, 4});
    const Allocation columns = upload<int>({3, 1, 0, 2});
    const Allocation values = upload<T>({1, 2, 3, -1});
    const Allocation negated = upload<T>({-1, -2, -3, 1});
    const Allocation dense =
        by_rows ? upload<T>({1, 2, 3, 4, 5, 6, 7, 8}) : upload<T>({1, 3, 5, 7, 2, 4, 6, 8});
    const Allocation unused(device(), 6 * sizeof(T));
    const Allocation result = upload(std::vector<T>(6, NAN));
    const Spmm product(stream(),
                       {scalar, order, 3, 4, 2, 4, offsets.data<int>(), columns.data<int>()},
                       {negated.data(), dense.data(), unused.data()});
    const SpmmOperands operands{values.data(), dense.data(), result.data()};
    const auto expected =
        by_rows ? std::vector<T>{13, 16, 0, 0, -2, 0} : std::vector<T>{13, 0, -2, 16, 0, 0};

    stream().spmm(product, operands);
    EXPECT_EQ(download<T>(result), expected);
    if (device().captures_graphs) {
      const Graph graph = stream().capture([&] { stream().spmm(product, operands); });
      stream().fill(result.data(), 0xff, result.size());
      stream().replay(graph);
      EXPECT_EQ(download<T>(result), expected);
    }
  }

  void check_sort(int count, int key_count) {
    std::mt19937 random(count);
    std::vector<int> keys(count);
    std::ranges::generate(keys, [&] { return random() % key_count; });
    std::vector<std::int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::int64_t position) { return keys[position]; });
    std::vector<std::int64_t> starts;
    for (int key = 0; key <= key_count; ++key) {
      starts.push_back(std::ranges::count_if(keys, [&](int other) { return other < key; }));
    }

    const Allocation on_device = upload(keys);
    const Allocation permutation(device(), count * sizeof(std::int64_t));
    const Allocation offsets(device(), (key_count + 1) * sizeof(std::int64_t));
    const Allocation scratch(device(), device().sort_scratch_bytes(count, key_count));
    stream().sort_by_key({on_device.data<int>(), count, key_count, permutation.data<std::int64_t>(),
                          offsets.data<std::int64_t>()},
                         scratch.data(), scratch.size());
    EXPECT_EQ(download<std::int64_t>(permutation), order);
    EXPECT_EQ(download<std::int64_t>(offsets), starts);
    EXPECT_EQ(download(on_device), keys);
  }

 private:
  std::optional<Module> module_;
};

TEST_P(DriverContract, DescribesTheDevice) {
  EXPECT_THAT(warp_size(), testing::AnyOf(32, 64));
  EXPECT_GT(device().limits.multiprocessors, 0);
  EXPECT_GE(device().limits.shared_bytes_per_block, 48 * 1024);
  EXPECT_GE(device().limits.shared_bytes_per_multiprocessor,
            device().limits.shared_bytes_per_block);
  EXPECT_GT(device().limits.memory_bytes, 0);
  EXPECT_THAT(device().architecture, testing::MatchesRegex("(sm_|gfx|emu)[0-9a-f]+"));
  EXPECT_THAT(device().driver->compiler_version(), testing::ContainsRegex("[0-9]\\.[0-9]"));
}

TEST_P(DriverContract, CopiesAndFillsRunInOrder) {
  const Allocation first = upload<int>({1, 2, 3, 4});
  const Allocation second(device(), first.size());
  stream().copy(second.data(), first.data(), first.size());
  stream().fill(second.data<int>() + 1, 1, 2 * sizeof(int));
  stream().copy(first.data(), second.data(), second.size());
  EXPECT_THAT(download(first), ElementsAre(1, 0x01010101, 0x01010101, 4));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(second.data()) % 256, 0);
  EXPECT_EQ(Allocation(device(), 0).data(), nullptr);
}

TEST_P(DriverContract, CopiesPinnedMemoryBothWays) {
  const PinnedMemory host(device(), 2 * sizeof(int));
  const Allocation memory(device(), sizeof(int));
  host.data<int>()[0] = 42;
  stream().upload(memory.data(), host.data(), sizeof(int));
  stream().download(host.data<int>() + 1, memory.data(), sizeof(int));
  stream().wait();
  EXPECT_EQ(host.data<int>()[1], 42);
}

TEST_P(DriverContract, WorksOnAfterRunningOutOfMemory) {
  EXPECT_THROW(Allocation(device(), std::size_t{1} << 46), OutOfMemory);
  EXPECT_THAT(run(kernel("add"), kOneBlock, 64, 5), Each(5));
  check_sort(10, 3);
}

TEST_P(DriverContract, RunsEveryThreadOfAThreeDimensionalLaunchOnce) {
  constexpr int kBlockThreads = 5 * 7 * 3;
  std::vector<int> expected(2 * 3 * 4 * kBlockThreads);
  for (int flat = 0; flat < std::ssize(expected); ++flat) {
    expected[flat] = 100 * flat + flat % kBlockThreads % warp_size();
  }
  EXPECT_EQ(run(kernel("number_threads"), {{2, 3, 4}, {5, 7, 3}}, expected.size()), expected);
}

TEST_P(DriverContract, GivesABlockAllTheSharedMemoryOfItsLimit) {
  const std::size_t bytes = device().limits.shared_bytes_per_block;
  std::vector<int> expected(bytes / sizeof(int));
  std::iota(expected.rbegin(), expected.rend(), 0);
  const Kernel reverse = kernel("reverse", bytes);
  kernel("reverse", 16);  // A smaller request takes nothing away.
  EXPECT_EQ(
      run(reverse, {.block = {1024}, .shared_bytes = bytes}, expected.size(), expected.size()),
      expected);
  EXPECT_THAT([&] { kernel("reverse", bytes + 1); }, throws_with("bytes of shared memory"));
}

TEST_P(DriverContract, ThreadsExchangeValues) {
  std::vector<int> expected;
  for (int t = 0; t < 128; ++t) {
    expected.insert(expected.end(), {t ^ (warp_size() / 2), 2 * (t ^ 1) + 1, 1, t ^ 1, -(t ^ 64)});
  }
  EXPECT_EQ(run(kernel("exchange"), {.block = {128}}, expected.size()), expected);
}

TEST_P(DriverContract, AtomicsRespectSignAndWidth) {
  constexpr std::int64_t kSum = 191 * 192 / 2 - 7 * 192;
  constexpr std::int64_t kHigh = std::int64_t{1} << 32;
  const Launch launch{{3}, {64}};
  EXPECT_THAT(run(kernel("count32"), launch, 6), ElementsAre(kSum, -7, 31, kSum, 0, 31));
  const Allocation out = zeros(12);
  stream().launch(kernel("count64"), launch, Arguments{out.data<int>()});
  EXPECT_THAT(download<std::int64_t>(out),
              ElementsAre(kSum * kHigh, -7 * kHigh, 31 * kHigh, kSum * kHigh, 0, 31 * kHigh));
}

TEST_P(DriverContract, MovesSixteenBytesAtATime) {
  const Allocation in = upload<int>({1, 2, 3, 4, 5, 6, 7, 8});
  const Allocation out = zeros(8);
  stream().launch(kernel("double_by_fours"), {.block = {2}},
                  Arguments{out.data<int>(), in.data<int>()});
  EXPECT_THAT(download(out), ElementsAre(2, 4, 6, 8, 10, 12, 14, 16));
}

TEST_P(DriverContract, FusesOnlyWhereWrittenAndKeepsSubnormals) {
  // The square is 1 + 2^-12 + 2^-26, whose last term only a fused operation keeps.
  const std::vector<float> square = arithmetic(1 + 0x1p-13F, 1 + 0x1p-13F, -1);
  EXPECT_EQ(square[0], 0x1p-12F);
  EXPECT_EQ(square[1], 0x1p-12F + 0x1p-26F);
  EXPECT_THAT(arithmetic(0x1p-140F, 0.5F, 0),
              ElementsAre(0x1p-141F, 0x1p-141F, 0x1p-139F, 0x1p-70F));
}

TEST_P(DriverContract, RefusesLaunchesPastTheLimits) {
  const auto launching = [&](Launch launch) {
    return [=, this] { run(kernel("add"), launch, 1); };
  };
  EXPECT_THAT(launching({.grid = {0}}), throws_with("0 blocks along x"));
  EXPECT_THAT(launching({.grid = {1, 1 << 16}}), throws_with("65536 blocks along y"));
  EXPECT_THAT(launching({.block = {1025}}), throws_with("1025 threads along x"));
  EXPECT_THAT(launching({.block = {64, 32}}), throws_with("2048 threads"));
  EXPECT_THAT([&] { kernel("absent"); }, throws_with("kernel absent"));
  EXPECT_THAT(run(kernel("add"), kOneBlock, 64, 5), Each(5));
}

TEST_P(DriverContract, QuotesTheCompilersComplaint) {
  EXPECT_THAT([&] { load("int number = no_such_name;"); }, throws_with("no_such_name"));
}

TEST_P(DriverContract, AnEventOrdersOneStreamAfterAnother) {
  const Allocation out = zeros(64);
  Stream other(device());
  Event event(device());
  EXPECT_TRUE(event.done());
  other.launch(kernel("add"), kOneBlock, Arguments{.out = out.data<int>(), .number = 3});
  other.record(event);
  stream().order_after(event);
  EXPECT_THAT(download(out), Each(3));
  EXPECT_TRUE(event.done());
}

TEST_P(DriverContract, EventsTimeTheWorkBetweenThem) {
  const Allocation memory(device(), 1 << 22);
  Event start(device(), Event::Timing::on);
  Event stop(device(), Event::Timing::on);
  stream().record(start);
  stream().fill(memory.data(), 0, memory.size());
  stream().record(stop);
  stop.wait();
  EXPECT_THAT(stop.seconds_since(start), testing::AllOf(testing::Gt(0), testing::Lt(10)));
}

TEST_P(DriverContract, AGraphFreezesArgumentsButReadsMemoryAfresh) {
  if (!device().captures_graphs) {
    EXPECT_THAT([&] { stream().capture([] {}); }, throws_with("cannot capture"));
    return;
  }
  const Allocation out = zeros(1);
  const Allocation start = upload<int>({10});
  const Kernel add = kernel("add");
  Arguments arguments{.out = out.data<int>(), .number = 1};
  const Graph graph = stream().capture([&] {
    stream().copy(out.data(), start.data(), sizeof(int));
    stream().launch(add, {}, arguments);
  });
  arguments.number = 1000;
  EXPECT_THAT(download(out), ElementsAre(0));
  for (const int value : {20, 30}) {
    stream().upload(start.data(), &value, sizeof value);
    stream().replay(graph);
    EXPECT_THAT(download(out), ElementsAre(value + 1));
  }
}

TEST_P(DriverContract, AStreamSurvivesAnAbandonedCapture) {
  if (!device().captures_graphs) {
    GTEST_SKIP() << "the runtime cannot capture";
  }
  EXPECT_THROW(stream().capture([] { throw std::logic_error("abandoned"); }), std::logic_error);
  EXPECT_THROW(stream().capture([&] { stream().wait(); }), DeviceError);
  EXPECT_THAT(run(kernel("add"), kOneBlock, 64, 5), Each(5));
}

TEST_P(DriverContract, ThreadsShareADevice) {
  const Kernel reverse = kernel("reverse");
  std::vector<int> expected(256);
  std::iota(expected.rbegin(), expected.rend(), 0);
  const auto work = [&] {
    Stream own(device());
    for (int round = 0; round < 20; ++round) {
      const Allocation out(device(), 256 * sizeof(int));
      std::vector<int> result(256);
      own.launch(reverse, {.block = {128}, .shared_bytes = out.size()},
                 Arguments{.out = out.data<int>(), .number = 256});
      own.download(result.data(), out.data(), out.size());
      own.wait();
      EXPECT_EQ(result, expected);
    }
  };
  const std::jthread threads[] = {std::jthread(work), std::jthread(work), std::jthread(work)};
}

TEST_P(DriverContract, TheVendorMultipliesSparseByDense) {
  ASSERT_EQ(device().driver->why_no_spmm(), std::nullopt);
  for (const Order order : {Order::row_major, Order::column_major}) {
    check_product<float>(Scalar::f32, order);
    check_product<double>(Scalar::f64, order);
  }
  EXPECT_THAT([&] { Spmm(stream(), {}, {}); }, throws_with("nothing empty"));
}

TEST_P(DriverContract, SortsKeysStably) {
  check_sort(0, 3);
  check_sort(100, 1);
  check_sort(40, 257);
  check_sort(20000, 16);
}

INSTANTIATE_TEST_SUITE_P(, DriverContract, testing::ValuesIn(all_ids()), name_of);

}  // namespace
}  // namespace topos::detail::gpu::fixture
