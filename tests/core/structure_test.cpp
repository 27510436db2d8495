#include "core/program/structure.hpp"

#include <gtest/gtest.h>

#include "core/ops/support.hpp"
#include "core/transforms/derivations.hpp"
#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Recording = std::function<Tensor(const Tensor&)>;

detail::ProgramRef recorded(const Recording& function) {
  const detail::Form form{DType::f32, {4, 4}};
  const auto body = [&](const std::vector<Tensor>& x) { return std::vector{function(x[0])}; };
  return detail::trace_program({&form, 1}, body).program;
}

Tensor running(const Tensor& x, bool adds, bool reverse) {
  const auto step = [&](const Tensor& h, const Tensor& row) {
    return std::pair{adds ? h + row : h - row, h};
  };
  return scan(step, sum(x, {0}), x, {.reverse = reverse}).second;
}

TEST(Structure, EachRecordingEqualsItselfAndNoOther) {
  const std::vector<Recording> all{
      [](const Tensor& x) { return x - exp(x); }, [](const Tensor& x) { return exp(x) - x; },
      [](const Tensor& x) { return sum(x, {0}); }, [](const Tensor& x) { return max(x, {0}); },
      [](const Tensor& x) { return max(x, {1}); },
      // A listing does not show how it breaks ties.
      [](const Tensor& x) { return detail::first_maximum(x, {1}, {}); },
      [](const Tensor& x) { return x.to("cpu:1"); }, [](const Tensor& x) { return x.to("cpu:2"); },
      [](const Tensor& x) { return running(x, true, false); },
      [](const Tensor& x) { return running(x, false, false); },
      [](const Tensor& x) { return running(x, true, true); },
      // Each recording names its solve with a new number.
      [](const Tensor& x) { return solve(x, sum(x, {0})); }};
  for (std::size_t i = 0; i < all.size(); ++i) {
    const detail::ProgramRef program = recorded(all[i]);
    EXPECT_EQ(hash_of_structure(*program), hash_of_structure(*recorded(all[i]))) << i;
    for (std::size_t k = 0; k < all.size(); ++k)
      EXPECT_EQ(same_structure(*program, *recorded(all[k])), i == k) << i << " and " << k;
  }
}

TEST(Structure, ScopesMustCorrespondOneToOne) {
  const auto naming = [](std::uint64_t first, std::uint64_t second) {
    detail::Program program;
    for (const std::uint64_t scope : {first, second})
      program.equations.push_back({&detail::kCall, detail::Recipient{detail::ScopeId{scope}}});
    return program;
  };
  EXPECT_TRUE(same_structure(naming(1, 2), naming(4, 3)));
  EXPECT_FALSE(same_structure(naming(1, 2), naming(3, 3)));
  EXPECT_FALSE(same_structure(naming(1, 1), naming(3, 4)));
}

}  // namespace
}  // namespace topos::test
