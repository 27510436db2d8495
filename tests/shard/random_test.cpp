// Random programs on randomly placed operands give what they give on one device.

#include <algorithm>
#include <numeric>

#include "tests/shard/shard.hpp"
#include "topos/topos.hpp"

namespace topos::test::shard {
namespace {

/// Its choices depend on the seed and on shapes, so it writes one program for any placement.
class RandomProgram {
 public:
  RandomProgram(std::uint64_t seed, bool places) : random_(seed), places_(places) {}

  Tensor operand() {
    std::vector<std::int64_t> lengths(pick(1, 3));
    for (std::int64_t& length : lengths) length = pick(1, 6);
    return placed(random_.tensor(lengths, DType::f64));
  }

  Tensor operator()(Tensor x) {
    constexpr int kSteps = 5;
    for (int i = 0; i < kSteps; ++i) {
      x = step(x);
      if (x.rank() == 0) x = broadcast_to(x, {3});
    }
    return x;
  }

 private:
  int pick(std::int64_t low, std::int64_t high) {
    return static_cast<int>(random_.integer(low, high));
  }

  /// Each axis of the mesh shards an axis of `x` or none, evenly or anywhere.
  Tensor placed(const Tensor& x) {
    std::vector<Cut> cuts;
    for (const char* name : {"data", "model"}) {
      const int axis = pick(-1, x.rank() - 1);
      if (axis < 0) continue;
      if (!cuts.empty() && cuts[0].axis == axis) {
        cuts[0] = {axis, {name, "data"}};
      } else if (const std::int64_t length = x.shape()[axis]; pick(0, 1) == 0) {
        cuts.push_back({axis, {name}, {0, pick(0, length), length}});
      } else {
        cuts.push_back({axis, {name}});
      }
    }
    return x.to(places_ ? Placement::cut(square(), cuts) : Placement("reference"));
  }

  Shape regrouped(std::int64_t elements) {
    std::vector<std::int64_t> lengths;
    for (int i = pick(0, 2); i > 0; --i) {
      lengths.push_back(std::gcd<std::int64_t>(elements, pick(1, 12)));
      elements /= lengths.back();
    }
    lengths.insert(lengths.begin() + pick(0, std::ssize(lengths)), elements);
    return lengths;
  }

  Tensor step(const Tensor& x) {
    const int axis = pick(0, x.rank() - 1);
    const std::int64_t length = x.shape()[axis];
    const Shape shape = regrouped(x.shape().elements());
    const Tensor other = placed(sin(x));
    const Tensor weights = placed(random_.tensor({x.shape()[-1], pick(1, 4)}, DType::f64));
    const Tensor indices = placed(remainder(iota(pick(1, 5)) * 3 + 1, length));
    const Tensor targets = placed(iota(length) / 2);
    const auto add_mean = [](T carry, T row) { return std::pair{carry + mean(row), row * carry}; };
    const std::vector<std::function<Tensor(T, T, T)>> operations{
        [&](T, T y, T) { return y; },
        [&](T a, T, T) { return reshape(a, shape); },
        [&](T a, T, T) { return transpose(a); },
        [&](T a, T b, T) { return a * b; },
        [&](T a, T, T) { return sum(a, {axis}); },
        [&](T a, T, T) { return max(a, {axis}, {.keepdims = true}) - a / 2; },
        [&](T a, T, T) { return variance(a, {axis}, {.keepdims = true}) + a; },
        [&](T a, T, T w) { return matmul(a, w); },
        [&](T a, T b, T) { return concatenate({a, b}, axis); },
        [&](T a, T, T) { return flip(cumsum(a, axis), axis); },
        [&](T a, T, T) { return take(a, whole_if_refused(indices), axis); },
        [&](T a, T b, T) { return scatter_add(a, whole_if_refused(targets), b, axis); },
        [&](T a, T b, T) { return vmap([](T p, T q) { return p * sum(q); })(a, b); },
        [&](T a, T, T) { return scan(add_mean, scalar(0.5), a).second; },
        [&](T a, T b, T) {
          return cond(sum(a) > 0.125, [&] { return a * mean(b); }, [&] { return b; });
        },
    };
    const auto& operation = operations[pick(0, std::ssize(operations) - 1)];
    is_refused_ = false;
    try {
      return operation(x, other, weights);
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("move it with .to("));
    }
    is_refused_ = true;
    return operation(whole_if_refused(x), whole_if_refused(other), whole_if_refused(weights));
  }

  Tensor whole_if_refused(const Tensor& x) const {
    return is_refused_ ? x.to(Placement::replicated(cpus(4))) : x;
  }

  Random random_;
  bool places_;
  bool is_refused_ = false;
};

Tensors value_and_gradient(std::uint64_t seed, bool places) {
  const auto function = [&](const Tensor& x) { return RandomProgram(seed, places)(x); };
  return jit([&](const Tensor& x) {
    return Tensors{function(x), grad([&](const Tensor& y) { return sum(sin(function(y))); })(x)};
  })(RandomProgram(~seed, places).operand());
}

TEST(RandomSplitPrograms, MatchOneDevice) {
  // Among these are reshapes of operands whose two sharded axes each have an empty shard.
  for (std::uint64_t seed = 60; seed < 72; ++seed) {
    SCOPED_TRACE(seed);
    EXPECT_NO_THROW(
        expect_close(value_and_gradient(seed, true), value_and_gradient(seed, false), 1e-8));
  }
}

}  // namespace
}  // namespace topos::test::shard
