// The mistakes that the emulator exists to catch, each planted on purpose.

#include <cfenv>
#include <numeric>
#include <set>
#include <thread>

#include "tests/backends/driver/fixture.hpp"
#include "tests/backends/driver/simt_kernels.hpp"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace topos::detail::gpu::fixture {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr const char* kFaultyKernels = R"(
// Every thread reads what one thread wrote: the first, or the last. `number` keeps the barrier.
template <int Writer>
TOPOS_FN void broadcast(const Arguments& arguments) {
  int& value = static_shared<int>();
  if (thread_index().x == Writer) value = 7;
  if (arguments.number != 0) barrier();
  arguments.out[block_index().x * 128 + thread_index().x] = value;
}
TOPOS_KERNEL(broadcast_first, 128, 1, Arguments) { broadcast<0>(arguments); }
TOPOS_KERNEL(broadcast_last, 128, 1, Arguments) { broadcast<127>(arguments); }

TOPOS_KERNEL(shuffle_for_barrier, 128, 1, Arguments) {
  auto& tile = static_shared<int[128]>();
  tile[thread_index().x] = 7;
  shuffle_xor(0, 1);
  arguments.out[thread_index().x] = tile[127 - thread_index().x];
}

// Counts the threads, taking a warp to have `number` lanes.
TOPOS_KERNEL(count_by_warps, 128, 1, Arguments) {
  int sum = 1;
  for (int step = arguments.number / 2; step > 0; step /= 2) sum += shuffle_xor(sum, step);
  if (lane_index() == 0) atomic_add(arguments.out, sum);
}

TOPOS_KERNEL(take_turns, 128, 1, Arguments) {
  const int turn = atomic_add(arguments.out + arguments.number, 1);
  arguments.out[turn] = block_index().x * block_size().x + thread_index().x;
}

TOPOS_KERNEL(early_return, 128, 1, Arguments) {
  if (thread_index().x >= arguments.number) return;
  barrier();
}

TOPOS_KERNEL(two_barriers, 128, 1, Arguments) {
  if (thread_index().x < arguments.number) {
    barrier();
  } else {
    barrier();
  }
}

TOPOS_KERNEL(partial_shuffle, 128, 1, Arguments) {
  if (lane_index() < 16) arguments.out[0] = shuffle_xor(1, 1);
}

TOPOS_KERNEL(read_shared, 1, 1, Arguments) {
  arguments.out[2 * block_index().x] = *dynamic_shared<int>();
  arguments.out[2 * block_index().x + 1] = static_shared<int>();
  *dynamic_shared<int>() = static_shared<int>() = 5;
}

TOPOS_KERNEL(write_global, 1, 1, Arguments) { arguments.out[arguments.number] = 1; }
TOPOS_KERNEL(write_shared, 1, 1, Arguments) { dynamic_shared<int>()[arguments.number] = 1; }
TOPOS_KERNEL(huge_static, 1, 1, Arguments) { static_shared<char[65 * 1024]>()[0] = 1; }
)";

class Emulator : public OnDevice {
 protected:
  Kernel kernel(const std::string& name, std::size_t shared_bytes = 0) {
    if (!module_) {
      module_.emplace(load(std::string(kSimtKernels) + kFaultyKernels));
    }
    return module_->kernel(name, shared_bytes);
  }

  auto running(const std::string& name, Launch launch, int number = 0) {
    return [=, this] { run(kernel(name), launch, 128, number); };
  }

  bool broadcasts(const char* name, const char* order, bool with_barrier) {
    const ScopedVariable variable("TOPOS_EMULATOR_ORDER", order);
    return run(kernel(name), {{4}, {128}}, 512, with_barrier) == std::vector<int>(512, 7);
  }

  std::vector<int> turns(const char* order) {
    const ScopedVariable variable("TOPOS_EMULATOR_ORDER", order);
    std::vector<int> result = run(kernel("take_turns"), {{6}, {100}}, 601, 600);
    result.pop_back();
    return result;
  }

 private:
  std::optional<Module> module_;
};

TEST_P(Emulator, CatchesAMissingBarrier) {
  for (const char* order : {"forward", "reversed", "shuffled"}) {
    EXPECT_TRUE(broadcasts("broadcast_first", order, true));
    EXPECT_TRUE(broadcasts("broadcast_last", order, true));
  }
  EXPECT_FALSE(broadcasts("broadcast_first", "reversed", false));
  EXPECT_FALSE(broadcasts("broadcast_last", "forward", false));
  // Either fixed order hides one of the two. The default hides neither.
  EXPECT_FALSE(broadcasts("broadcast_first", nullptr, false));
  EXPECT_FALSE(broadcasts("broadcast_last", nullptr, false));
}

TEST_P(Emulator, DoesNotLetAShufflePassForABarrier) {
  EXPECT_THAT(run(kernel("shuffle_for_barrier"), {.block = {128}}, 128), testing::Contains(-1));
}

TEST_P(Emulator, CatchesAnAssumptionOf32Lanes) {
  const Kernel count = kernel("count_by_warps");
  EXPECT_THAT(run(count, {.block = {128}}, 1, warp_size()), ElementsAre(128));
  EXPECT_THAT(run(count, {.block = {128}}, 1, 32), ElementsAre(GetParam() == "emu32" ? 128 : 64));
}

TEST_P(Emulator, SchedulesAsAsked) {
  std::vector<int> forward(600);
  std::iota(forward.begin(), forward.end(), 0);
  EXPECT_EQ(turns("forward"), forward);
  EXPECT_EQ(turns("reversed"), std::vector(forward.rbegin(), forward.rend()));
  EXPECT_EQ(turns("shuffled:1"), turns("shuffled:1"));
  std::set<int> first_blocks;
  for (const char* order : {"shuffled:1", "shuffled:2", "shuffled:3", "shuffled:4"}) {
    const std::vector<int> shuffled = turns(order);
    EXPECT_EQ(std::set(shuffled.begin(), shuffled.end()), std::set(forward.begin(), forward.end()));
    first_blocks.insert(shuffled[0] / 100);
  }
  EXPECT_GT(first_blocks.size(), 1);
  EXPECT_THAT([&] { turns("shuffled:x"); }, throws_with("TOPOS_EMULATOR_ORDER is 'shuffled:x'"));
}

TEST_P(Emulator, ReportsDivergenceAndThenWorksOn) {
  const Launch launch{.block = {128}};
  EXPECT_THAT(running("early_return", launch, 100),
              throws_with("kernel early_return: block (0, 0, 0): divergence: 28 of 128 threads "
                          "returned while others wait for the barrier at source.cpp:"));
  EXPECT_THAT(running("early_return", launch, 64), throws_with("64 of 128 threads returned"));
  EXPECT_THAT(running("two_barriers", launch, 5), throws_with("and others for the barrier"));
  EXPECT_THAT(running("two_barriers", launch, 64), throws_with("and others for the barrier"));
  EXPECT_THAT(running("partial_shuffle", launch), throws_with("wait for the warp operation"));
  EXPECT_TRUE(broadcasts("broadcast_first", nullptr, true));
}

TEST_P(Emulator, ReportsAMisalignedWideAccess) {
  const Allocation data = zeros(8);
  stream().launch(kernel("double_by_fours"), {}, Arguments{data.data<int>(), data.data<int>(), 2});
  EXPECT_THAT([&] { stream().wait(); }, throws_with("the address is 8 past a multiple of 16"));
}

TEST_P(Emulator, ReportsAWriteOutOfBounds) {
  const Launch launch{.shared_bytes = 16};
#ifdef __SANITIZE_ADDRESS__
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const ScratchDirectory left_by_the_dead;
  const ScopedVariable variable("TMPDIR", left_by_the_dead.path.c_str());
  EXPECT_DEATH(running("write_global", launch, 128)(), "AddressSanitizer.*write_global");
  EXPECT_DEATH(running("write_shared", launch, 4)(), "AddressSanitizer.*write_shared");
#else
  EXPECT_THAT(running("write_global", launch, 128), throws_with("wrote outside an allocation"));
  EXPECT_THAT(running("write_global", launch, -1), throws_with("wrote outside an allocation"));
  EXPECT_THAT(running("write_shared", launch, 4), throws_with("wrote outside its shared memory"));
#endif
  EXPECT_NO_THROW(running("write_global", launch, 127)());
  EXPECT_NO_THROW(running("write_shared", launch, 3)());
}

TEST_P(Emulator, RefusesWhatTheCardWould) {
  EXPECT_THAT(running("add", {.block = {512}}), throws_with("its launch bound is 256"));
  EXPECT_THAT(running("add", {.shared_bytes = 65 * 1024}), throws_with("was loaded for"));
  EXPECT_THAT(running("huge_static", {}), throws_with("66560 bytes of static shared memory"));
  EXPECT_THAT([&] { stream().launch(kernel("add"), {}, Dim3{}); }, throws_with("take 12 bytes"));
  if (GetParam() == "emu32") {
    EXPECT_THAT(running("add", {.shared_bytes = 49 * 1024}), throws_with("loaded for 49152"));
  } else {
    EXPECT_THAT(running("add", {{1 << 24}, {256}}), throws_with("4294967296 threads along x"));
    const Launch crowded{.block = {128}, .shared_bytes = 63 * 1024};
    EXPECT_THAT([&] { run(kernel("exchange"), crowded, 5 * 128); },
                throws_with("1280 bytes of static shared memory, but the launch leaves 1024"));
  }
  const Compiled other =
      device().driver->compile(kPreamble + kSimtKernels, GetParam() == "emu32" ? "emu64" : "emu32");
  EXPECT_THAT([&] { Module(device(), other).kernel("add"); }, throws_with("compiled for warps of"));
}

TEST_P(Emulator, RefusesCopiesOutsideAnAllocation) {
  const Allocation memory(device(), 8);
  int host[3] = {};
  EXPECT_THAT([&] { stream().upload(memory.data(), host, 12); }, throws_with("destination"));
  EXPECT_THAT([&] { stream().download(host, host + 1, 4); }, throws_with("source"));
  EXPECT_THAT([&] { stream().fill(memory.data<char>() + 1, 0, 8); }, throws_with("a fill"));
  EXPECT_THAT([&] { stream().copy(memory.data<char>() + 2, memory.data(), 4); },
              throws_with("2 bytes apart"));
}

TEST_P(Emulator, PoisonsFreshMemory) {
  EXPECT_THAT(download(Allocation(device(), 64)), Each(-1));
  EXPECT_THAT(run(kernel("read_shared"), {.grid = {3}, .shared_bytes = 4}, 6), Each(-1));
}

TEST_P(Emulator, DefersWorkUntilItIsWaitedFor) {
  const Allocation memory = upload<int>({5});
  const PinnedMemory host(device(), 2 * sizeof(int));
  int& first = host.data<int>()[0] = 0;
  int& second = host.data<int>()[1] = 0;
  Event between(device());
  stream().download(&first, memory.data(), sizeof(int));
  stream().record(between);
  stream().download(&second, memory.data(), sizeof(int));
  Stream(device()).wait();
  EXPECT_FALSE(between.done());
  EXPECT_EQ(first, 0);
  EXPECT_TRUE(between.done());
  EXPECT_EQ(first, 5);
  EXPECT_EQ(second, 0);
  device().synchronize();
  EXPECT_EQ(second, 5);
}

TEST_P(Emulator, BlocksOnACopyOfPageableMemory) {
  const Allocation memory = zeros(1);
  const auto drains = [&](const std::function<void()>& copy) {
    Event earlier_work(device());
    stream().fill(memory.data(), 0, memory.size());
    stream().record(earlier_work);
    copy();
    return earlier_work.done();
  };
  const PinnedMemory pinned(device(), sizeof(int));
  int pageable = 0;
  EXPECT_TRUE(drains([&] { stream().upload(memory.data(), &pageable, sizeof(int)); }));
  EXPECT_TRUE(drains([&] { stream().download(&pageable, memory.data(), sizeof(int)); }));
  EXPECT_FALSE(drains([&] { stream().upload(memory.data(), pinned.data(), sizeof(int)); }));
}

TEST_P(Emulator, LetsAnotherThreadSpoilACaptureAndItsStream) {
  Stream recorder(device());
  const auto wait_elsewhere = [&] { std::jthread([&] { device().synchronize(); }).join(); };
  EXPECT_THAT([&] { recorder.capture(wait_elsewhere); }, throws_with("another thread"));
  EXPECT_THAT([&] { recorder.capture([] {}); }, throws_with("another thread"));
}

TEST_P(Emulator, ExposesAMissingDependencyBetweenStreams) {
  const Allocation memory = zeros(1);
  Stream other(device());
  other.fill(memory.data(), 1, 1);
  EXPECT_THAT(download(memory), ElementsAre(0));
}

TEST_P(Emulator, PassesAFaultToTheStreamThatDependsOnIt) {
  Stream other(device());
  Event event(device());
  other.launch(kernel("early_return"), {.block = {2}}, Arguments{.number = 1});
  other.record(event);
  stream().order_after(event);
  EXPECT_THAT([&] { stream().wait(); }, throws_with("divergence"));
}

TEST_P(Emulator, RefusesAnEventWhoseStreamIsGone) {
  Event event(device());
  Stream(device()).record(event);
  EXPECT_THAT([&] { stream().order_after(event); }, throws_with("has been destroyed"));
  EXPECT_THAT([&] { event.wait(); }, throws_with("has been destroyed"));
  stream().record(event);
  EXPECT_TRUE(event.done());
}

TEST_P(Emulator, EnforcesTheRulesOfCapture) {
  Allocation memory = zeros(1);
  const auto capturing = [&](std::function<void()> work) {
    return [this, work] { stream().capture(work); };
  };
  int on_host = 0;
  EXPECT_THAT(capturing([&] { Allocation(device(), 4); }), throws_with("allocating is not"));
  EXPECT_THAT(capturing([&] { stream().upload(memory.data(), &on_host, 4); }),
              throws_with("cannot copy host memory"));
  EXPECT_THAT(capturing([&] { memory = {}; }), throws_with("spoiled by freeing memory"));
}

TEST_P(Emulator, ReportsAGraphThatOutlivedItsModule) {
  std::optional<Module> module = load(kSimtKernels);
  const Kernel add = module->kernel("add");
  const Graph graph = stream().capture([&] { stream().launch(add, {}, Arguments{}); });
  module.reset();
  stream().replay(graph);
  EXPECT_THAT([&] { stream().wait(); }, throws_with("has been unloaded"));
}

TEST_P(Emulator, HasOnlyTheMemoryItIsGiven) {
  constexpr std::size_t kBytes = std::size_t{1} << 16;
  const ScopedVariable small("TOPOS_EMULATOR_MEMORY", std::to_string(kBytes).c_str());
  EXPECT_THAT([&] { Allocation(device(), kBytes + 1); },
              testing::ThrowsMessage<OutOfMemory>(testing::HasSubstr("65537 bytes are needed")));
  const ScopedVariable wrong("TOPOS_EMULATOR_MEMORY", "1G");
  EXPECT_THAT([&] { Allocation(device(), 1); }, throws_with("expected a number of bytes"));
}

TEST_P(Emulator, IgnoresTheCallersFloatingPointSettings) {
  const Allocation in = upload<float>({0x1p-140F, 3, 0});
  const Allocation out = zeros(4);
  const Kernel arithmetic = kernel("arithmetic");
  std::fenv_t saved;
  std::fegetenv(&saved);
  std::fesetround(FE_DOWNWARD);
#ifdef __SSE__
  constexpr unsigned kFlushInputsAndResults = 0x8040;
  _mm_setcsr(_mm_getcsr() | kFlushInputsAndResults);
#endif
  stream().launch(arithmetic, {}, Arguments{out.data<int>(), in.data<int>()});
  const std::vector<int> bits = download(out);
  const int rounding = std::fegetround();
  std::fesetenv(&saved);
  EXPECT_EQ(rounding, FE_DOWNWARD);
  // In units of 2^-149, the input is 512, and a third of it 170.67.
  EXPECT_EQ(bits[0], 3 * 512);
  EXPECT_EQ(bits[2], 171);
}

TEST_P(Emulator, MakesNansThatNoProcessorDoes) {
  const Allocation in = upload<float>({0, 0, 0});
  const Allocation out = zeros(4);
  stream().launch(kernel("arithmetic"), {}, Arguments{out.data<int>(), in.data<int>()});
  EXPECT_THAT(download(out), ElementsAre(0, 0, 0x7fffffff, 0));
}

TEST_P(Emulator, SumsInAnotherOrderInItsVendorRoutine) {
  const Allocation offsets = upload<int>({0, 3});
  const Allocation columns = upload<int>({0, 1, 2});
  const Allocation repeated = upload<int>({0, 1, 1});
  const Allocation values = upload<float>({1, 1, 1});
  const Allocation dense = upload<float>({1, 0x1p30F, -0x1p30F});
  const Allocation result = zeros(1);
  const auto multiply = [&](const Allocation& pattern) {
    const SpmmOperands operands{values.data(), dense.data(), result.data()};
    const Spmm product(
        stream(),
        {Scalar::f32, Order::row_major, 1, 3, 1, 3, offsets.data<int>(), pattern.data<int>()},
        operands);
    stream().spmm(product, operands);
    return download<float>(result);
  };
  EXPECT_THAT(multiply(columns), ElementsAre(1));  // In stored order, the 1 would be lost.
  EXPECT_THAT([&] { multiply(repeated); }, throws_with("expected distinct columns"));
}

TEST_P(Emulator, SaysWhenItHasNoCompiler) {
  const ScopedVariable variable("TOPOS_EMULATOR_CXX", "no such compiler");
  EXPECT_THAT([&] { load(""); }, throws_with("cannot run 'no such compiler'"));
}

INSTANTIATE_TEST_SUITE_P(, Emulator, testing::ValuesIn(emulated_ids()), name_of);

}  // namespace
}  // namespace topos::detail::gpu::fixture
