#include <gmock/gmock.h>

#include "core/tensor/state.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"

namespace topos::test {
namespace {

using testing::ElementsAre;

class Donation : public DeviceTest {
 protected:
  /// Watches a buffer without holding it.
  static std::weak_ptr<const detail::Buffer> watch(const Tensor& x) {
    return detail::buffer_on(x, x.placement().device());
  }
  Tensor counting() const { return tensor<float>({1, 2, 3}, {3}).to(device()); }
};

TEST_P(Donation, LendsOnlyWhatNothingElseHoldsOrStillReads) {
  const auto step = jit([](const Tensor& a, const Tensor& b) {
    const Tensor first = flip(a, 0) + flip(b, 0);
    return std::array{first, b * 2 + 1, first + sum(a)};
  });
  const auto expect_results = [](const std::array<Tensor, 3>& results) {
    EXPECT_THAT(results[0].to_vector<float>(), ElementsAre(6, 4, 2));
    EXPECT_THAT(results[1].to_vector<float>(), ElementsAre(3, 5, 7));
    EXPECT_THAT(results[2].to_vector<float>(), ElementsAre(12, 10, 8));
  };
  std::array given{counting(), counting()};
  const std::array buffers{watch(given[0]), watch(given[1])};
  const auto results = step(std::move(given[0]), std::move(given[1]));
  expect_results(results);
  EXPECT_EQ(buffers[1].lock(), watch(results[1]).lock());
  EXPECT_EQ(buffers[0].lock(), watch(results[2]).lock());
  EXPECT_THAT(thrown([&] { given[0].shape(); }), testing::HasSubstr("moved from"));

  const Tensor kept = counting();
  expect_results(step(Tensor(kept), reshape(reshape(kept, {1, 3}), {3})));
  EXPECT_THAT(kept.to_vector<float>(), ElementsAre(1, 2, 3));
}

TEST(DonatedArguments, SurviveACallThatIsRefusedAndMayBeReturned) {
  std::array x{ones({2}).to("cpu")};
  const auto wrong = jit([](const std::array<Tensor, 1>& a) { return a[0] + ones({3}); });
  EXPECT_THAT(thrown([&] { wrong(std::move(x)); }), testing::HasSubstr("do not broadcast"));
  const auto both = jit([](const Tensor& a) { return std::pair{a + 1, a}; });
  const auto [more, same] = both(std::move(x[0]));  // NOLINT(bugprone-use-after-move)
  EXPECT_THAT(more.to_vector<float>(), ElementsAre(2, 2));
  EXPECT_THAT(same.to_vector<float>(), ElementsAre(1, 1));
}

TOPOS_ON_SETUPS(Donation, planned_setups());

}  // namespace
}  // namespace topos::test
