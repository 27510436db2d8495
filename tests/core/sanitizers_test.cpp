// Plants faults that the sanitizers must report. Compilers differ in what they check by default.

#ifdef __SANITIZE_ADDRESS__

#include <cstdlib>
#include <limits>
#include <vector>

#include <gtest/gtest.h>

namespace topos::test {
namespace {

class PlantedFault : public testing::Test {
 protected:
  PlantedFault() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST_F(PlantedFault, AReadPastTheEndIsReported) {
  const std::vector<int> one(1);
  EXPECT_DEATH(std::exit(*one.end()), "heap-buffer-overflow");
}

TEST_F(PlantedFault, ASignedOverflowIsReported) {
  const volatile int largest = std::numeric_limits<int>::max();
  EXPECT_DEATH(std::exit(largest + 1), "signed integer overflow");
}

TEST_F(PlantedFault, AWrongDowncastIsReported) {
  struct Base {
    virtual ~Base() = default;
    int status = 0;
  };
  struct Derived : Base {};
  Base base;
  const auto downcast = [](Base* pointer) { return static_cast<Derived*>(pointer); };
  EXPECT_DEATH(std::exit(downcast(&base)->status), "downcast of address");
}

}  // namespace
}  // namespace topos::test

#endif
