// A site and a transform keep a copy of a function object, whatever else its class declares.

#include <gtest/gtest.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

namespace user {

struct Polymorphic {
  virtual Tensor operator()(const Tensor& x) const { return sum(x * x); }
};

struct NeverOnTheHeap {
  static void* operator new(std::size_t) = delete;
  Tensor operator()(const Tensor& x) const { return sum(x * x); }
};

struct WithoutAnAddress {
  void operator&() const = delete;
  Tensor operator()(const Tensor& x) const { return sum(x * x); }
};

struct CopiedOnRequest {
  explicit CopiedOnRequest(Tensor value) : x(std::move(value)) {}
  explicit CopiedOnRequest(const CopiedOnRequest&) = default;

  Tensor x;
  TOPOS_FIELDS(x)
};

// Argument-dependent lookup would find these beside the library's own.
template <class T>
void boxed(T) = delete;
template <class Function>
void result_of(Function&, const Tensor&) = delete;

}  // namespace user

template <class Function>
void expect_sum_of_squares() {
  const Tensor x = tensor(std::vector{3.0F, -4.0F}, {2});
  EXPECT_EQ(jit(Function())(x).template item<float>(), 25);
  EXPECT_EQ(grad(Function())(x).template to_vector<float>(), (std::vector{6.0F, -8.0F}));
  EXPECT_EQ(jacfwd(Function())(x).template to_vector<float>(), (std::vector{6.0F, -8.0F}));
  EXPECT_EQ(jvp(Function(), std::tuple{x}, std::tuple{x}).second.template item<float>(), 50);
}

TEST(FunctionObjects, MayBeOfAnyClass) {
  expect_sum_of_squares<user::Polymorphic>();
  expect_sum_of_squares<user::NeverOnTheHeap>();
  expect_sum_of_squares<user::WithoutAnAddress>();
}

TEST(FunctionObjects, MayTakeATreeWhoseCopyConstructorIsExplicit) {
  const auto doubled = jit([](const user::CopiedOnRequest& tree) { return tree.x * 2; });
  EXPECT_EQ(doubled(user::CopiedOnRequest(scalar(3.0F))).item<float>(), 6);
}

}  // namespace
}  // namespace topos::test
