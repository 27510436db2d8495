#pragma once

#include <cstdlib>
#include <functional>
#include <iostream>
#include <string>

#include <gmock/gmock.h>

namespace topos::test {

/// Ends the process as a return from `main` does, with a status that says whether the test failed.
[[noreturn]] inline void exit_with_verdict() {
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int part = 0; part < result.total_part_count(); ++part)
    std::cerr << result.GetTestPartResult(part);
  std::exit(result.Failed() ? EXIT_FAILURE : EXIT_SUCCESS);
}

/// For what a process decides only once. The new one runs the test from its start, and then `body`.
inline void in_new_process(const std::function<void()>& body,
                           const testing::Matcher<const std::string&>& errors = testing::_) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((body(), exit_with_verdict()), testing::ExitedWithCode(EXIT_SUCCESS), errors);
}

}  // namespace topos::test
