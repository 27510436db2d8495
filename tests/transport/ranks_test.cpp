// Starts the cases of on_every_rank.cpp under mpirun.

#include <csignal>

#include <gmock/gmock.h>

#include "tests/io/files.hpp"
#include "tests/support/devices.hpp"
#include "tests/transport/jobs.hpp"

namespace topos::test {
namespace {

class Ranks : public JobTest {
 protected:
  void expect_ending(const std::string& mishap, int status, const Words& messages) const {
    const Outcome outcome = run_cases(3, "Mishap." + mishap);
    EXPECT_EQ(outcome.status, status);
    for (const std::string& message : messages)
      EXPECT_THAT(outcome.out + outcome.err, testing::HasSubstr(message));
  }
};

TEST_F(Ranks, ExchangeOverLoopbackAndOverLinks) {
  const Outcome outcome = run_cases(3, "Working.*");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, testing::ContainsRegex("PASSED  . [1-9]"));
  EXPECT_THAT(temporary_.names(), testing::Each(testing::Not(testing::StartsWith("topos"))));
}

TEST_F(Ranks, OneThatThrowsEndsTheOthers) {
  expect_ending("Throws", 3,
                {"on purpose", "rank 1 failed while rank 0 waited", "rank 1 failed while rank 2"});
}

TEST_F(Ranks, OneThatReturnsEarlyEndsTheOthers) {
  expect_ending("ReturnsEarly", 3, {"rank 1 ended while rank 0 waited"});
}

TEST_F(Ranks, OneThatIsKilledEndsTheOthers) {
  expect_ending("IsKilled", 128 + SIGKILL, {"signal 9"});
}

TEST_F(Ranks, OneThatFailsEndsOthersThatAreNotWaitingForIt) {
  expect_ending("FailsWhileTheOthersAreBusy", 5, {"rank 1 ended with status 5"});
}

TEST_F(Ranks, OneThatNeverJoinsEndsTheOthers) {
  const ScopedVariable limit("TOPOS_JOIN_SECONDS", "1");
  // If it was the slower, mpirun notices by itself.
  const Outcome outcome = run_cases(2, "Mishap.NeverJoins");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out + outcome.err,
              testing::ContainsRegex("has not joined the others in 1 s|exiting improperly"));
}

TEST_F(Ranks, ThoseThatMakeDifferentCallsAreTold) {
  expect_ending("MakesAnotherCall", 1, {"ranks 0 and 1 are in different calls"});
}

}  // namespace
}  // namespace topos::test
