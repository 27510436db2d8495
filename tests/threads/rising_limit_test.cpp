// Another thread may raise the number of threads at any moment. Here it rises after every reading,
// so code that reads it twice is sure to be caught.

#include <atomic>
#include <vector>

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <omp.h>

#include "tests/threads/meeting.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

constexpr int kRise = 32;
/// What the next reading gives, or 0 for OpenMP's own answer.
std::atomic<int> rising_threads = 0;

class RisingLimit : public testing::Test {
 protected:
  ~RisingLimit() override { rising_threads = 0; }
};

TEST_F(RisingLimit, LeavesNoThreadOfAStepWithoutAShare) {
  std::vector<std::atomic<int>> times(64);
  rising_threads = 2;
  detail::cpu::parallel(std::ssize(times), kLargeCost, [&](detail::cpu::Tasks& tasks) {
    while (const auto task = tasks.next()) ++times.at(*task);
  });
  EXPECT_EQ(rising_threads, 2 + kRise) << "the shares and the team must come from one reading";
  EXPECT_THAT(std::vector<int>(times.begin(), times.end()), testing::Each(1));
}

TEST_F(RisingLimit, LeavesAFoldItsTasks) {
  // Enough images for one thread to take them whole, but too few for the next reading.
  constexpr int kImages = 16;
  const Tensor windows = ones({kImages, 3, 2}).to("cpu");
  const auto folded = jit([](const Tensor& x) { return fold(x, 1, 4); });
  rising_threads = 1;
  folded.plan(windows);
  rising_threads = 0;
  EXPECT_THAT(sum(folded(windows), {0}).to_vector<float>(),
              testing::ElementsAre(kImages, 2 * kImages, 2 * kImages, kImages));
}

}  // namespace
}  // namespace topos::test

extern "C" int omp_get_max_threads() noexcept {
  using topos::test::kRise, topos::test::rising_threads;
  if (rising_threads > 0) return rising_threads.fetch_add(kRise);
  return reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "omp_get_max_threads"))();
}
