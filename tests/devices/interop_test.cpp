#include "topos/interop.hpp"

#include <cstring>
#include <numeric>

#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

/// A copy of a tensor in read-only memory, which ends where an unmapped page begins.
Tensor at_the_end_of_memory(const Tensor& x) {
  const std::vector<std::byte> bytes = x.to_bytes();
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t readable = (bytes.size() + page - 1) / page * page;
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, readable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::byte* first = pages + readable - bytes.size();
  std::ranges::copy(bytes, first);
  EXPECT_EQ(mprotect(pages, readable, PROT_READ), 0);
  EXPECT_EQ(mprotect(pages + readable, page, PROT_NONE), 0);
  return borrow(first, x.dtype(), x.shape(), {.release = [=] { munmap(pages, readable + page); }});
}

using BorrowedHostMemory = DeviceTest;

TEST_P(BorrowedHostMemory, IsNeverWrittenNorReadPastItsEnd) {
  Random random(9);
  for (const std::int64_t side : {3, 20, 67}) {
    const Tensor other = random.tensor({side, side});
    const SparseTensor sparse = random.sparse({side, side}, 2);
    const std::int64_t block = side % 4 == 0 ? 4 : side;
    const SparseTensor blocks = to_block_csr(sparse, {block, block});
    const auto as_image = [&](const Tensor& x) { return reshape(x, {1, 1, side, side}); };
    const auto as_row = [&](const Tensor& x) { return reshape(x, {1, side, 1, side}); };
    const std::vector<std::function<Tensor(const Tensor&)>> operations{
        [](const Tensor& x) { return exp(x); },
        [](const Tensor& x) { return cast(transpose(x), DType::f16); },
        [](const Tensor& x) { return sum(x, {0}) + max(x, {1}) + sum(x); },
        [](const Tensor& x) { return variance(x, {0}) + variance(x, {1}); },
        [](const Tensor& x) { return cumsum(x, 0) + cumsum(x, 1) + sort(x, 1); },
        [](const Tensor& x) { return pad(concatenate({x, x}, 1), {{1, 1}, {1, 1}}); },
        [&](const Tensor& x) { return matmul(x, other) + matmul(other, x); },
        [&](const Tensor& x) { return matmul(transpose(x), other) + matmul(other, transpose(x)); },
        [&](const Tensor& x) { return matmul(slice(other, 0, 0, 1), x); },
        [&](const Tensor& x) { return matmul(x, slice(other, 1, 0, 1)); },
        [&](const Tensor& x) { return conv(as_image(x), ones({2, 1, 2, 2})); },
        [&](const Tensor& x) { return conv(as_row(x), ones({2, side, 1, 2})); },
        [&](const Tensor& x) { return max_pool(as_image(x), {2, 2}); },
        [&](const Tensor& x) { return max_pool(as_image(x), {3, 3}, {.slides = {{2}, {2}}}); },
        [&](const Tensor& x) { return avg_pool(as_image(x), {2, 2}); },
        [&](const Tensor& x) { return exp(slice(x, 1, (side - 1) % 2, side, 2)); },
        [&](const Tensor& x) {
          if (side < 4) return x;
          const Tensor last = slice(reshape(x, {side * side}), 0, -16, side * side);
          return fold(fold(reshape(last, {2, 2, 2, 2}), 1, 3), 0, 3);
        },
        [&](const Tensor& x) { return matmul(x, sparse); },
        [&](const Tensor& x) { return relu(matmul(relu(matmul(x, sparse)), sparse)); },
        [&](const Tensor& x) { return matmul(sparse, x); },
        [&](const Tensor& x) { return matmul(x, blocks); },
        [&](const Tensor& x) { return matmul(blocks, x); },
        [&](const Tensor& x) {
          const auto product = [&](const Tensor& v) {
            return sum(matmul(with_values(sparse, v), x) * x);
          };
          return grad(product)(sparse.values());
        },
        [&](const Tensor& x) {
          const auto step = [](const Tensor& carry, const Tensor& row) {
            return std::pair{carry + row, carry};
          };
          return scan(step, zeros({side}), x).second;
        },
    };
    const Tensor x = random.tensor({side, side});
    for (std::size_t i = 0; i < operations.size(); ++i) {
      const auto site = jit(operations[i]);
      EXPECT_EQ(digest({site(at_the_end_of_memory(x).to(device()))}),
                digest({site(x.to(device()))}))
          << "operation " << i << ", side " << side;
    }
  }
}

std::vector<DeviceSetup> host_setups() {
  std::vector<DeviceSetup> setups = planned_setups();
  std::erase_if(setups,
                [](const DeviceSetup& setup) { return std::strcmp(setup.device, "cpu") != 0; });
  return setups;
}

TOPOS_ON_SETUPS(BorrowedHostMemory, host_setups());

TEST(Borrow, SharesTheCallersMemoryUntilTheLastViewOfItIsGone) {
  std::vector<int> memory{1, 2, 3, 4, 5, 6};
  int releases = 0;
  Tensor x = borrow(memory.data(), {2, 3}, {.device = "cpu", .release = [&] { ++releases; }});
  EXPECT_EQ(lend(x).get(), memory.data());
  Tensor row = slice(x, 0, 1, 2);
  const Tensor copy = contiguous(x);
  x = {};
  EXPECT_EQ(lend(row).get(), &memory[3]);
  EXPECT_EQ(releases, 0);
  row = {};
  EXPECT_EQ(releases, 1);
  memory.assign(6, 0);
  EXPECT_THAT(copy.to_vector<int>(), ElementsAreArray({1, 2, 3, 4, 5, 6}));
}

TEST(ApiBorrow, TakesStridesOfAnySign) {
  const std::vector<int> memory{0, 1, 2, 3, 4, 5, 6, 7};
  const Tensor x = borrow(&memory[6], {2, 2, 2}, {.strides = {1, 0, -4}});
  EXPECT_THAT((x * 2).to_vector<int>(), ElementsAreArray({12, 4, 12, 4, 14, 6, 14, 6}));
}

TEST(Borrow, RefusesWhatItCannotReadAndLeavesItWithTheCaller) {
  const std::vector<int> memory(4);
  int releases = 0;
  const auto refusal = [&](const void* data, const Shape& shape,
                           std::vector<std::int64_t> strides) {
    return thrown([&] {
      borrow(data, DType::i32, shape, {.strides = strides, .release = [&] { ++releases; }});
    });
  };
  EXPECT_THAT(refusal(nullptr, {2}, {}), HasSubstr("not null"));
  EXPECT_THAT(refusal(reinterpret_cast<const char*>(memory.data()) + 1, {2}, {}),
              HasSubstr("a multiple of 4 for i32"));
  EXPECT_THAT(refusal(memory.data(), {2, 2}, {1}), HasSubstr("1 strides"));
  EXPECT_THAT(refusal(memory.data(), {3}, {INT64_MIN}), HasSubstr("more than 2^56"));
  EXPECT_EQ(releases, 0);
  EXPECT_EQ(refusal(nullptr, {0, 2}, {}), "nothing was thrown");
  EXPECT_EQ(releases, 1);
  EXPECT_THAT(thrown([] { lend(symbolic({2})); }), HasSubstr("lend: the tensor is symbolic"));
  EXPECT_THAT(thrown([] { StreamScope("cpu", nullptr); }), HasSubstr("expected a GPU"));
}

using Dlpack = DeviceTest;

TEST_P(Dlpack, AViewGoesOutAndComesBackWithNoCopy) {
  const Tensor whole = tensor<int>({0, 1, 2, 3, 4, 5}, {2, 3}).to(device());
  const std::int64_t live = counters(device()).live_bytes;
  DLManagedTensor* exported = to_dlpack(flip(transpose(slice(whole, 1, 1, 3)), 0));
  const DLTensor& given = exported->dl_tensor;
  EXPECT_EQ(given.data, static_cast<const int*>(lend(whole).get()) + 2);
  EXPECT_THAT(std::vector(given.shape, given.shape + given.ndim), ElementsAreArray({2, 2}));
  EXPECT_THAT(std::vector(given.strides, given.strides + given.ndim), ElementsAreArray({-1, 3}));
  const Tensor back = from_dlpack(exported);
  EXPECT_EQ(counters(device()).live_bytes, live);
  EXPECT_THAT(back.to_vector<int>(), ElementsAreArray({2, 5, 1, 4}));
}

TOPOS_ON_SETUPS(Dlpack, all_setups());

TEST(DlpackTypes, AreThoseOfTheStandard) {
  const std::vector<std::pair<int, int>> codes_and_bits{{6, 8},  {0, 8},  {1, 8},  {0, 32},
                                                        {1, 32}, {0, 64}, {1, 64}, {2, 16},
                                                        {4, 16}, {2, 32}, {2, 64}};
  for (std::size_t i = 0; i < kAllDTypes.size(); ++i) {
    const Tensor x = Random(i).tensor({3}, kAllDTypes[i]).to("cpu");
    DLManagedTensor* exported = to_dlpack(x);
    const DLDataType type = exported->dl_tensor.dtype;
    EXPECT_EQ((std::pair<int, int>(type.code, type.bits)), codes_and_bits[i]);
    EXPECT_EQ(exported->dl_tensor.device.device_type, kDLCPU);
    EXPECT_EQ(digest({from_dlpack(exported)}), digest({x}));
  }
}

TEST(DlpackImport, TakesAnOffsetAndCallsTheDeleterOnlyOnceItHasTakenTheTensor) {
  std::array<float, 3> values{1, 2, 3};
  std::int64_t length = 2;
  int deletions = 0;
  DLManagedTensor given{{values.data(), {kDLOpenCL, 0}, 1, {kDLInt, 16, 1}, &length, nullptr, 4},
                        &deletions,
                        [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  EXPECT_THAT(thrown([&] { from_dlpack(&given); }), HasSubstr("expected the host, CUDA or ROCm"));
  given.dl_tensor.device.device_type = kDLCPU;
  EXPECT_THAT(thrown([&] { from_dlpack(&given); }), HasSubstr("16 bits"));
  given.dl_tensor.dtype = {kDLFloat, 32, 1};
  EXPECT_EQ(deletions, 0);
  EXPECT_THAT(from_dlpack(&given).to_vector<float>(), ElementsAreArray({2, 3}));
  EXPECT_EQ(deletions, 1);
}

}  // namespace
}  // namespace topos::test
