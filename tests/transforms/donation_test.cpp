#include <gmock/gmock.h>

#include "core/tensor/state.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/limits.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;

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
    EXPECT_THAT(results[0].to_vector<float>(), ElementsAreArray({6, 4, 2}));
    EXPECT_THAT(results[1].to_vector<float>(), ElementsAreArray({3, 5, 7}));
    EXPECT_THAT(results[2].to_vector<float>(), ElementsAreArray({12, 10, 8}));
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
  EXPECT_THAT(kept.to_vector<float>(), ElementsAreArray({1, 2, 3}));
}

TEST(DonatedArguments, SurviveACallThatIsRefusedAndMayBeReturned) {
  std::array x{ones({2}).to("cpu")};
  const auto wrong = jit([](const std::array<Tensor, 1>& a) { return a[0] + ones({3}); });
  EXPECT_THAT(thrown([&] { wrong(std::move(x)); }), testing::HasSubstr("do not broadcast"));
  const auto both = jit([](const Tensor& a) { return std::pair{a + 1, a}; });
  const auto [more, same] = both(std::move(x[0]));  // NOLINT(bugprone-use-after-move)
  EXPECT_THAT(more.to_vector<float>(), ElementsAreArray({2, 2}));
  EXPECT_THAT(same.to_vector<float>(), ElementsAreArray({1, 1}));
}

TOPOS_ON_SETUPS(Donation, planned_setups());

struct Learner {
  nn::Linear layer;
  nn::SgdState<nn::Linear> optimizer;
  TOPOS_FIELDS(layer, optimizer)
};

Learner learnt(const Learner& state, const Tensor& x, const Tensor& labels) {
  const auto loss = [&](const nn::Linear& layer) {
    return sum(nn::cross_entropy(layer(x), labels));
  };
  const auto [layer, optimizer] =
      nn::Sgd{}.update(state.layer, grad(loss)(state.layer), state.optimizer);
  return {layer, optimizer};
}

// NOLINTBEGIN(bugprone-use-after-move): what a failed call leaves is the subject
class DonatedState : public DeviceTest {
 protected:
  Learner start() const {
    const nn::Linear layer{Random(1).tensor({48, 64}), Random(2).tensor({64})};
    return tree_map([&](const Tensor& leaf) { return contiguous(leaf).to(device()); },
                    Learner{layer, nn::Sgd::init(layer)});
  }
  Tensor labels(std::int64_t last) const {
    return tensor<std::int64_t>({0, last}, {2}).to(device());
  }
  template <class Tree>
  static std::string digest_of(const Tree& tree) {
    return digest(detail::flatten(tree).tensors);
  }

  /// Raises the limit on memory until `step`, whose first result is the next state, can run.
  template <class Step>
  void expect_to_outlive_each_limit(const Step& step, const Tensor& x) const {
    Tensor state = start().layer.weight;
    const std::string before = digest({state}), after = digest({step(state, x).first});
    // A card's pool would otherwise serve the step from the blocks that it kept.
    limit_memory(device(), 0);
    EXPECT_THROW(zeros({1 << 20}).to(device()), DeviceError);

    int refusals = 0;
    for (std::int64_t room = 0; room < (1 << 24); room += 2048 + room / 8) {
      limit_memory(device(), counters(device()).live_bytes + room);
      const bool is_refused = thrown<DeviceError>([&] {
                                state = step(std::move(state), x).first;
                              }).find("memory") != std::string::npos;
      limit_memory(device(), std::nullopt);
      ASSERT_EQ(digest({state}), is_refused ? before : after) << room;
      if (!is_refused) break;
      ++refusals;
    }
    EXPECT_GT(refusals, 3);
    EXPECT_EQ(digest({state}), after);
  }

  Site<decltype(&learnt)> step_ = jit(&learnt);
  const Tensor x_ = Random(3).tensor({2, 48});
};

TEST_P(DonatedState, OutlivesABadLabelAndTrainsOnAsIfThereHadBeenNone) {
  Learner state = start(), expected = start();
  for (int round = 0; round < 3; ++round) {
    const Tensor bad = labels(64);
    EXPECT_THAT(thrown<RequireError>([&] { state = step_(std::move(state), x_, bad); }),
                testing::HasSubstr("the index 64"));
    EXPECT_EQ(digest_of(state), digest_of(expected));
    state = step_(std::move(state), x_, labels(5));
    expected = step_(expected, x_, labels(5));
  }
  EXPECT_EQ(digest_of(state), digest_of(expected));
}

TEST_P(DonatedState, OutlivesABadLabelWhenItIsOnlyAssignedOver) {
  Learner state = start();
  const Tensor bad = labels(64);
  EXPECT_THROW(state = step_(state, x_, bad), RequireError);
  EXPECT_EQ(digest_of(state), digest_of(start()));
}

TEST_P(DonatedState, ALoneTensorOutlivesEveryFailedCallThatIsAssignedOverIt) {
  const Tensor bad = labels(3), table = ones({3}).to(device());
  const auto plain = [&](const Tensor& w, const Tensor& i) { return w + take(table, i); };
  const auto step = jit(plain);
  const auto grow = jit([&](const Tensor& cache, const Tensor& i) {
    return concatenate({cache, take(table, i)}, 0);
  });
  const auto advance = jit([](const Tensor& w) {
    require(w < 2, "too large");
    return w * 2;
  });
  const auto wrapped = [&](const Tensor& w) { return step(w, bad); };

  Tensor w = tensor<float>({1, 2}, {2}).to(device());
  EXPECT_THROW(w = step(w, bad), RequireError);
  EXPECT_THROW(w = wrapped(w), RequireError);
  EXPECT_THROW(w = grow(w, bad), RequireError);
  EXPECT_THROW(w = tree_map(advance, w), RequireError);
  EXPECT_THROW(w = plain(w, bad), RequireError);
  EXPECT_THROW(w = scatter_add(w, bad, ones({2})), RequireError);
  EXPECT_THROW(w = w - grad([&](const Tensor& v) { return sum(take(v, bad)); })(w), RequireError);
  EXPECT_THROW(w = take(w, slice(bad, 0, 1, 2)), RequireError);
  EXPECT_THROW(w = jit([&](const Tensor& i) { return plain(w, i); })(bad), RequireError);
  EXPECT_THAT(w.to_vector<float>(), ElementsAreArray({1, 2}));

  w = ones({3, 3}).to(device());
  const auto minor = jit([](const Tensor& m, const Tensor& i) { return take(take(m, i), i, 1); });
  EXPECT_THROW(w = minor(w, bad), RequireError);
  EXPECT_THROW(w = jit([&](const Tensor& i) { return take(w, i); })(bad), RequireError);
  EXPECT_EQ(sum(w).item<float>(), 9);

  w = transpose(tensor<float>({1, 2, 3, 4}, {2, 2}).to(device()));
  EXPECT_THROW(w = step(w, bad), RequireError);
  EXPECT_THROW(w = plain(w, bad), RequireError);
  EXPECT_THROW(w = jit([&](const Tensor& i) { return plain(w, i); })(bad), RequireError);
  EXPECT_THAT(w.to_vector<float>(), ElementsAreArray({1, 3, 2, 4}));
  EXPECT_NO_THROW(synchronize(device()));
}

TEST_P(DonatedState, OutlivesACheckThatFollowsItsUpdateOrLiesInALoop) {
  const auto late = jit([](const Tensor& x) {
    Tensor next = x * 2;
    require(sum(next) < 5, "too large");
    return next;
  });
  const auto looping = jit([](const Tensor& x) {
    const Tensor next = x * 2;
    const auto is_small = [](const Tensor& t) { return t < 1; };
    return std::pair{next, iterate(2, is_small, [](const Tensor& t) { return t / 2; }, sum(next))};
  });
  Tensor state = tensor<float>({1, 2, 3}, {3}).to(device());
  EXPECT_THROW(late(std::move(state)), RequireError);
  EXPECT_THROW(looping(std::move(state)), RequireError);
  EXPECT_THAT(state.to_vector<float>(), ElementsAreArray({1, 2, 3}));

  state = flip(state, 0);
  EXPECT_THROW(late(std::move(state)), RequireError);
  EXPECT_THAT(state.to_vector<float>(), ElementsAreArray({3, 2, 1}));
}

TEST_P(DonatedState, OutlivesABatchWhoseOwnMakingFailed) {
  const auto add = jit([](const Tensor& state, const Tensor& batch) { return state + batch; });
  Tensor state = tensor<float>({1, 2}, {2}).to(device());
  EXPECT_THROW(state = add(std::move(state), take(ones({3}), labels(3))), RequireError);
  EXPECT_THAT(state.to_vector<float>(), ElementsAreArray({1, 2}));
}

TEST_P(DonatedState, OutlivesEveryMemoryLimitThatRefusesTheStep) {
  // The update comes first, so that the product's working memory is asked for after it.
  const auto step = jit([](const Tensor& w, const Tensor& x) {
    const Tensor next = w * 2;
    return std::pair{next, sum(sort(matmul(x, next), 1))};
  });
  expect_to_outlive_each_limit(step, Random(3).tensor({200, 48}).to(device()));
}

TEST_P(DonatedState, OutlivesEveryMemoryLimitThatRefusesTheCopyOfAViewThatIsReturned) {
  const auto step = jit([](const Tensor& w, const Tensor& x) { return std::pair{w * 2, x}; });
  const Tensor all = Random(3).tensor({10000}).to(device());
  const Tensor view = slice(all, 0, 1, 10000);
  // The CPU reads such a view where it lies, and asks for no memory.
  if (device().kind() != DeviceKind::cpu) expect_to_outlive_each_limit(step, view);
  EXPECT_EQ(digest({step(start().layer.weight, view).second}), digest({view}));
}

TEST_P(DonatedState, OutlivesABadLabelOnOneOfSeveralDevices) {
  const DeviceSet pair{device(), DeviceId("cpu:1")};
  Learner state =
      tree_map([&](const Tensor& leaf) { return leaf.to(Placement::replicated(pair)); }, start());
  const Placement by_rows = Placement::split(pair, 0);
  for (const Tensor& bad : {labels(64), contiguous(flip(labels(64), 0))}) {
    EXPECT_THROW(state = step_(std::move(state), x_.to(by_rows), bad.to(by_rows)), RequireError);
    EXPECT_EQ(digest_of(state), digest_of(start()));
  }
}
// NOLINTEND(bugprone-use-after-move)

TOPOS_ON_SETUPS(DonatedState, all_setups());

}  // namespace
}  // namespace topos::test
