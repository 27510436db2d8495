#include <gmock/gmock.h>

#include "core/program/trace.hpp"
#include "tests/backends/gpu/support.hpp"
#include "tests/io/files.hpp"
#include "tests/support/real_compilers.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::HasSubstr;

/// Gives the process an empty kernel cache while it lives.
class EmptyKernelCache {
 public:
  EmptyKernelCache() { set_kernel_cache({folder()}); }
  ~EmptyKernelCache() { set_kernel_cache(outer_); }
  EmptyKernelCache(const EmptyKernelCache&) = delete;
  EmptyKernelCache& operator=(const EmptyKernelCache&) = delete;

  std::filesystem::path folder() const { return scratch_ / "kernels"; }
  std::ptrdiff_t files() const {
    return std::distance(std::filesystem::directory_iterator(folder()), {});
  }
  /// As a new process would, it finds only what is in the folder.
  void serve() const { set_kernel_cache({folder(), true}); }

 private:
  KernelCacheOptions outer_ = kernel_cache();
  Scratch scratch_;
};

TEST(OfflineDevice, FillsTheCacheWithAllThatAServiceNeeds) {
  const EmptyKernelCache cache;
  Random random(2);
  const Tensor w = random.tensor({6, 4});
  // Its work on the constant is a plan of its own.
  const auto layer = jit([&](const Tensor& x) { return matmul(x, w * 2); });
  const Tensor planned = layer(flip(symbolic({5, 6}).to("offline:emu32"), 1));
  EXPECT_EQ(planned.shape(), (Shape{5, 4}));
  EXPECT_EQ(cache.files(), 2);

  cache.serve();
  const Tensor x = random.tensor({5, 6});
  EXPECT_EQ(digest({layer(flip(x.to("emu32"), 1))}), digest({layer(flip(x, 1).to("reference"))}));
  EXPECT_THAT(
      thrown<DeviceError>([&] { layer(random.tensor({7, 6}).to("emu32")); }),
      HasSubstr("only cached code may run, and the kernel cache in " + cache.folder().string()));
  EXPECT_EQ(cache.files(), 2);
}

TEST(OfflineDevice, CompilesTheKernelsThatBuildPatterns) {
  using namespace detail;
  const EmptyKernelCache cache;
  const Tensor offsets = tensor<int>({0, 1, 2}, {3});
  const Tensor columns = tensor<int>({1, 0}, {2});
  csr(offsets, columns.to("offline:emu32"), tensor<float>({5, 7}, {2}), {2, 2});

  cache.serve();
  const gpu::Device card = gpu::find_devices(gpu::DriverKind::emulator).devices.front();
  EXPECT_FALSE(card.driver->compile(gpu::pattern_source(), card.architecture).not_on_disk);
}

TEST(OfflineDevice, ServesASmallerCardOfTheSameArchitecture) {
  using namespace detail;
  const EmptyKernelCache cache;
  Trace trace;
  const Tensor left = trace.add_argument({DType::f32, {256, 8}});
  const Tensor product = matmul(left, trace.add_argument({DType::f32, {8, 256}}));
  const ClosedProgram closed = trace.finish({&product, 1});
  backend_of("offline:emu32").compile(closed, Numerics::exact);

  gpu::Device card = gpu::find_devices(gpu::DriverKind::emulator).devices.front();
  const std::string tuned = gpu::make_schedule(closed, {card.limits}).source;
  card.limits.multiprocessors = 2;
  ASSERT_NE(gpu::make_schedule(closed, {card.limits}).source, tuned);
  cache.serve();
  gpu::GpuBackend smaller("emu32", card);
  EXPECT_EQ(smaller.compile(closed, Numerics::exact)->summary().steps, 1);
}

TEST(OfflineDevice, SaysWhatItCannotDo) {
  EXPECT_THAT(thrown([] { DeviceId("offline:sm_1"); }), HasSubstr("expected one of sm_75, sm_80"));
  const Tensor x = symbolic({4}).to("offline:emu64");
  const auto negate = [](const Tensor& t) { return -t; };
  EXPECT_THAT(thrown([&] { jit(negate, {Numerics::fast})(x); }), HasSubstr("expected exact"));
  const EmptyKernelCache cache;
  set_kernel_cache({"/dev/null/kernels"});
  EXPECT_THAT(
      thrown<DeviceError>([&] { jit(negate)(x); }),
      HasSubstr(
          "offline:emu64: cannot write to the kernel cache in /dev/null/kernels: Not a directory"));
}

class OfflineCompiler : public RealCompiler {};

TEST_P(OfflineCompiler, CompilesForACardThatIsNotThere) {
  const EmptyKernelCache cache;
  const DeviceId offline("offline:" + GetParam().architecture);
  const std::int64_t before = counters(offline).compilations;
  const Tensor x = flip(symbolic({33, 8}).to(offline), 0);
  const auto add_one = [](const Tensor& t) { return t + 1; };
  EXPECT_THAT(jit(add_one).plan(x).text, HasSubstr(to_string(offline)));
  cache.serve();
  jit(add_one).plan(x);
  EXPECT_EQ(counters(offline).compilations - before, 1);
  EXPECT_EQ(cache.files(), 1);
}

TOPOS_FOR_REAL_COMPILERS(OfflineCompiler);

}  // namespace
}  // namespace topos::test
