// Ranks whose copies of a program or a tensor differ, and ranks that differ only where they may.
// The disabled cases are what mpirun starts.

#include <cstdlib>

#include <gmock/gmock.h>

#include "core/tensor/state.hpp"
#include "tests/transport/jobs.hpp"
#include "topos/ranks.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

bool is_last_rank() { return this_rank() == rank_count() - 1; }

Tensor split_ones(std::string_view list = "cpu") {
  return ones({6}).to(Placement::split(job_devices(list), 0));
}

/// It differs on the last rank, in one element that the first rank's shard has.
Tensor odd_weights() { return tensor<float>({is_last_rank() ? 2.F : 1.F, 1, 1, 1, 1, 1}, {6}); }

/// Ends as `topos` would if `work` throws.
void expect_to_be_stopped(const std::function<void()>& work) try {
  work();
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  std::exit(3);
}

TEST(DISABLED_Differing, CapturedConstant) {
  const Tensor weights = odd_weights();
  expect_to_be_stopped(
      [&] { jit([&](const Tensor& x) { return sum(x * weights); })(split_ones()); });
}

TEST(DISABLED_Differing, ArgumentOfALaterCallOverLinks) {
  const auto step = jit([](const Tensor& x, const Tensor& weights) { return sum(x * weights); });
  const Tensor x = split_ones("emu32");
  EXPECT_EQ(step(x, ones({6})).item<float>(), 6);
  expect_to_be_stopped([&] { step(x, odd_weights()).item<float>(); });
}

TEST(DISABLED_Differing, ReplicatedWeightsSomeCallsEarlier) {
  const Tensor weights = odd_weights().to(Placement::replicated(job_devices("cpu")));
  expect_to_be_stopped([&] { (exp(weights) * split_ones()).to_vector<float>(); });
}

TEST(DISABLED_Differing, SplitWeights) {
  expect_to_be_stopped([] { sum(odd_weights().to(Placement::split(job_devices("cpu"), 0))); });
}

TEST(DISABLED_Differing, SparsePattern) {
  const SparseTensor matrix =
      csr<float>({0, 1, 2, 3}, {is_last_rank() ? 1 : 0, 1, 2}, {1, 2, 3}, {3, 3});
  const Placement rows = Placement::split(job_devices("cpu"), 0);
  expect_to_be_stopped([&] { matmul(matrix.to(rows), ones({3, 1})).to_vector<float>(); });
}

TEST(DISABLED_Differing, LoopBody) {
  const auto body = [](const Tensor& carry, const Tensor& row) {
    return std::pair(is_last_rank() ? row - carry : carry - row, row);
  };
  expect_to_be_stopped([&] { sum(scan(body, split_ones(), ones({2, 6})).first); });
}

TEST(DISABLED_Differing, NumericsMode) {
  const Tensor x = split_ones();
  const NumericsScope scope(is_last_rank() ? Numerics::fast : Numerics::exact);
  expect_to_be_stopped([&] { sum(x); });
}

TEST(DISABLED_Differing, ShardsThatAreNeverExchanged) { parts(split_ones() * odd_weights()); }

TEST(DISABLED_Differing, ViewWithGaps) {
  expect_to_be_stopped(
      [] { sum(slice(odd_weights(), 0, 0, 6, 2).to(Placement::split(job_devices("cpu"), 0))); });
}

TEST(DISABLED_Differing, PartsOfOneShard) {
  const Placement everywhere = Placement::replicated(job_devices("cpu"));
  expect_to_be_stopped([&] { from_parts({odd_weights()}, {6}, everywhere); });
}

TEST(DISABLED_Agreeing, EachRankGivesItsOwnShard) {
  const Tensor own = full({1}, this_rank());
  EXPECT_EQ(sum(from_parts({own}, {3}, Placement::split(job_devices("cpu"), 0))).item<float>(), 3);
  const Placement everywhere = Placement::replicated(job_devices("cpu"));
  EXPECT_EQ(sum(from_parts({ones({6})}, {6}, everywhere) * split_ones()).item<float>(), 6);
}

TEST(DISABLED_Agreeing, OneRankSendsItsOwnValueToAll) {
  const Placement everywhere = Placement::replicated(job_devices("cpu"));
  const auto broadcast = [&](const Tensor& own) { return own.to("cpu@2").to(everywhere); };
  EXPECT_EQ(sum(broadcast(odd_weights()) * split_ones()).item<float>(), 7);
  EXPECT_EQ(sum(jit(broadcast)(odd_weights()) * split_ones()).item<float>(), 7);
}

TEST(DISABLED_Agreeing, ViewsStartWhereTheirDevicesLetThem) {
  const Tensor table = iota(24, DType::f32).to(is_last_rank() ? "emu32" : "cpu");
  const Placement rows = Placement::split(job_devices("cpu"), 0);
  EXPECT_EQ(sum(slice(table, 0, 1, 7).to(rows)).item<float>(), 21);
  EXPECT_EQ(sum(slice(table, 0, 1, 13, 2).to(rows)).item<float>(), 36);
}

TEST(DISABLED_Agreeing, TheGapsOfAViewAreNoPartOfIt) {
  const Tensor table = stack({iota(6, DType::f32), odd_weights()}, 1);
  const Tensor column = reshape(slice(flip(table, 0), 1, 0, 1), {6});
  EXPECT_EQ(sum(column * split_ones()).item<float>(), 15);
  EXPECT_EQ(sum(column.to(Placement::split(job_devices("cpu"), 0))).item<float>(), 15);
}

TEST(DISABLED_Agreeing, ACallMayComputeOnWhatIsOneRanksAlone) {
  const auto step =
      jit([](const Tensor& x, const Tensor& own) { return std::pair(sum(x), own + 1); });
  const auto [total, next] = step(split_ones(), scalar(this_rank()));
  EXPECT_EQ(total.item<float>(), 6);
  EXPECT_EQ(next.item<int>(), this_rank() + 1);
  // It must not pass for the same on all ranks.
  EXPECT_FALSE(detail::Handles::state(next).fingerprint);
}

TEST(DISABLED_Agreeing, ATrainingLoopHashesNothingAfterItsFirstStep) {
  const DeviceSet cards = job_devices("emu32");
  const Tensor whole = ones({6});
  const Tensor x = whole.to(Placement::split(cards, 0));
  const Tensor frozen = ones({6});
  const auto step =
      jit([](const Tensor& weights, const Tensor& count, const Tensor& fixed, const Tensor& in) {
        return std::pair(weights + sum(in * fixed) * count, count + 1);
      });
  std::pair state(zeros({1024}).to(Placement::replicated(cards)), ones({}));
  for (int i = 0; i < 4; ++i) {
    state = step(std::move(state.first), state.second, frozen, x);
    // A tensor that has a fingerprint is not read for one.
    for (const Tensor& next : {state.first, state.second, frozen, x, whole})
      EXPECT_TRUE(detail::Handles::state(next).fingerprint);
  }
  EXPECT_THAT(state.first.to_vector<float>(), testing::Each(60));
  synchronize_ranks();
}

class RankAgreement : public JobTest {};

TEST_F(RankAgreement, ARankThatDiffersIsNamed) {
  constexpr const char* kData = "rank 1 differs from rank 0 in a weight";
  constexpr const char* kProgram = "rank 1 differs from rank 0 in its program or its numerics";
  for (const auto& [name, message] : std::vector<std::pair<std::string, std::string>>{
           {"CapturedConstant", kData},
           {"ArgumentOfALaterCallOverLinks", kData},
           {"ReplicatedWeightsSomeCallsEarlier", kData},
           {"SplitWeights", kData},
           {"ViewWithGaps", kData},
           {"SparsePattern", kData},
           {"LoopBody", kProgram},
           {"NumericsMode", kProgram},
           {"ShardsThatAreNeverExchanged", kData},
           {"PartsOfOneShard", "the part for cpu of rank 1 differs from that for cpu of rank 0"}}) {
    const Outcome outcome = run_cases(2, "Differing." + name);
    EXPECT_EQ(outcome.status, name == "ShardsThatAreNeverExchanged" ? 1 : 3) << name;
    EXPECT_THAT(outcome.err, testing::HasSubstr(message)) << name;
  }
}

TEST_F(RankAgreement, RanksMayDifferInWhatIsTheirOwn) {
  const Outcome outcome = run_cases(3, "Agreeing.*");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, testing::ContainsRegex("PASSED  . [1-9]"));
}

}  // namespace
}  // namespace topos::test
