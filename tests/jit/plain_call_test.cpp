// The reference shares the tracer with every device, so comparing devices cannot find the tracer's
// faults. Here the oracle is the same function, called without `jit`.

#include <functional>

#include <gtest/gtest.h>

#include "tests/support/data.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

struct Weights {
  SparseTensor matrix;
  Tensor dense;
  TOPOS_FIELDS(matrix, dense)
};

/// The next weights, from these, others of the same pattern, and a positive scalar.
using Move = std::function<Weights(const Weights&, const Weights&, const Tensor&)>;

template <class Function>
Move of_each_leaf(Function function) {
  return [function](const Weights& w, const Weights& other, const Tensor& p) {
    return tree_map([&](const Tensor& v, const Tensor& u) { return function(v, u, p); }, w, other);
  };
}

template <class Optimizer>
Move stepped_by(Optimizer optimizer) {
  return [optimizer](const Weights& w, const Weights& other, const Tensor& p) {
    Optimizer tuned = optimizer;
    tuned.rate = p;
    const auto [next, state] = tuned.update(w, other, Optimizer::init(w));
    return tuned.update(next, w, state).first;
  };
}

std::vector<Move> all_moves() {
  using Leaf = const Tensor&;
  return {
      // Elementwise, and singular or not zero at zero.
      of_each_leaf([](Leaf v, Leaf, Leaf p) { return tanh(p / v); }),
      of_each_leaf([](Leaf v, Leaf u, Leaf p) { return log(abs(v)) * p + u; }),
      of_each_leaf([](Leaf v, Leaf u, Leaf p) { return sqrt(v * v * p) - cos(u); }),
      of_each_leaf([](Leaf v, Leaf u, Leaf) { return where(v > u, exp(-abs(v)), detach(u) + 1); }),
      // Dependent on the length or the order.
      of_each_leaf([](Leaf v, Leaf, Leaf p) { return v / sqrt(sum(v * v + p)); }),
      of_each_leaf([](Leaf v, Leaf u, Leaf) { return flip(v, 0) + cumsum(u, 0); }),
      of_each_leaf([](Leaf v, Leaf, Leaf p) { return v + p / (v.shape()[0] + 1); }),
      of_each_leaf([](Leaf v, Leaf, Leaf) { return v + iota(v.shape()[0], v.dtype()) / 64; }),
      stepped_by(nn::Sgd{.nesterov = true, .weight_decay = 0.1}),
      stepped_by(nn::AdamW{}),
      [](const Weights& w, const Weights&, Leaf) { return nn::clip_by_global_norm(w, 0.5); },
      [](const Weights& w, const Weights&, Leaf) {
        return Weights{row_softmax(w.matrix), w.dense + row_sum(w.matrix)};
      },
      [](const Weights& w, const Weights& other, Leaf p) {
        const Tensor column = reshape(w.dense * p, {w.dense.shape()[0], 1});
        return Weights{sampled_matmul(other.matrix, column, transpose(column)),
                       tanh(matmul(w.matrix, other.dense))};
      },
      [](const Weights& w, const Weights&, Leaf p) {
        return Weights{with_values(w.matrix, w.matrix.values() + p), w.dense};
      },
      [](const Weights& w, const Weights& other, Leaf p) {
        const auto loss = [&](const Weights& at) {
          const auto mixed = [&](Leaf v, Leaf u) { return sin(v * p) / (u * u + 1); };
          const Weights y = tree_map(mixed, at, other);
          return sum(tanh(matmul(y.matrix, y.dense)));
        };
        return grad(loss)(w);
      },
  };
}

std::string digest_of(const Weights& w) { return digest({w.matrix.values(), w.dense}); }

class PlainCall : public testing::TestWithParam<int> {};

TEST_P(PlainCall, GivesTheBitsOfTheJittedOneAndSoDoItsDerivatives) {
  Random random(GetParam());
  const std::vector<Move> moves = all_moves();
  // Each move leads some program.
  std::vector<Move> drawn{moves[GetParam() % moves.size()]};
  for (std::int64_t more = random.integer(0, 2); more > 0; --more)
    drawn.push_back(moves[random.integer(0, std::ssize(moves) - 1)]);
  const auto program = [&](Weights w, const Weights& other, const Tensor& p) {
    for (const Move& move : drawn) w = move(w, other, p);
    return w;
  };
  const auto slopes = grad<0, 2>([&](const Weights& w, const Weights& other, const Tensor& p) {
    const Weights y = program(w, other, p);
    return sum(row_sum(y.matrix) * other.dense + y.dense);
  });
  const auto tangent = [&](const Weights& w, const Weights& other, const Tensor& p) {
    return jvp(program, std::tuple{w, other, p}, std::tuple{other, w, p}).second;
  };
  const auto jitted_program = jit(program);
  const auto jitted_slopes = jit(slopes);
  const auto jitted_tangent = jit(tangent);

  const DType dtype = std::array{DType::f32, DType::f64, DType::f32, DType::bf16}[GetParam() % 4];
  constexpr std::int64_t kSide = 5;
  // The first three share a capacity, and the last has more entries than one block of a sum.
  for (const std::int64_t count :
       {random.integer(2, 63), std::int64_t{1}, std::int64_t{64}, random.integer(1025, 3000)}) {
    SCOPED_TRACE(testing::Message() << count << " entries");
    const auto length = [&](std::int64_t row) { return (count + row) / kSide; };
    const Weights w{random.sparse({kSide, kSide}, length, dtype), random.tensor({kSide}, dtype)};
    const Weights other{with_values(w.matrix, random.tensor({count}, dtype)),
                        random.tensor({kSide}, dtype)};
    const Tensor p = abs(random.tensor({}, dtype)) + 0.25;
    EXPECT_EQ(digest_of(jitted_program(w, other, p)), digest_of(program(w, other, p)));
    EXPECT_EQ(digest_of(jitted_tangent(w, other, p)), digest_of(tangent(w, other, p)));
    const auto [dw, dp] = slopes(w, other, p);
    const auto [jitted_dw, jitted_dp] = jitted_slopes(w, other, p);
    EXPECT_EQ(digest_of(jitted_dw), digest_of(dw));
    EXPECT_EQ(digest({jitted_dp}), digest({dp})) << jitted_dp << dp;
  }
}

INSTANTIATE_TEST_SUITE_P(Seed, PlainCall, testing::Range(0, 60));

}  // namespace
}  // namespace topos::test
