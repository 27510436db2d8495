// Programs give on several devices what they give on one, and so do their derivatives.

#include "core/tensor/state.hpp"
#include "tests/shard/shard.hpp"
#include "topos/topos.hpp"

namespace topos::test::shard {
namespace {

/// Operand 0 has the batch as its first axis, and is the one that is split.
struct BatchCase {
  const char* name;
  std::vector<Shape> shapes;
  Tensor (*function)(const Tensors& x);
};

void PrintTo(const BatchCase& one, std::ostream* stream) { *stream << one.name; }

using X = const Tensors&;

std::int64_t batch_of(X x) { return x[0].shape()[0]; }

Tensor labels_for(X x) { return cast(x[0] > 0, DType::i64); }

Tensor recurrent(X x, const ScanOptions& options, bool mixes) {
  const auto step = [&](T h, T row) {
    const Tensor next = tanh(matmul(h, x[1]) + row);
    return std::pair{mixes ? next - mean(next, {0}) : next, next * h};
  };
  const auto [last, all] =
      scan(step, zeros({batch_of(x), 3}, DType::f64), transpose(x[0], {1, 0, 2}), options);
  return last + sum(all, {0});
}

// The first length of each operand 0 is replaced by the size of the batch.
const std::vector<BatchCase> kBatchCases{
    {"Dense", {{0, 3}, {3, 4}, {4}}, [](X x) { return softmax(tanh(matmul(x[0], x[1]) - x[2])); }},
    {"Reductions",
     {{0, 3}},
     [](X x) { return sum(x[0], {0}) + max(x[0], {0}) * min(x[0]) + logsumexp(x[0], {0}); }},
    {"Moments", {{0, 3}}, [](X x) { return variance(x[0], {0}) + mean(x[0]); }},
    {"LayerNormAcrossDevices",
     {{0, 3}},
     [](X x) { return nn::LayerNorm::make(batch_of(x), DType::f64)(transpose(x[0])); }},
    {"Argmax", {{0, 3}}, [](X x) { return x[0] * cast(argmax(x[0], 0), DType::f64); }},
    {"ConvolutionalStage",
     {{0, 2, 4, 4}, {3, 2, 3, 3}, {3}, {3}},
     [](X x) {
       const Tensor y = conv(x[0], x[1], {.padding = {{1, 1}, {1, 1}}});
       return max_pool(relu(batch_norm_training(y, x[2], x[3]).output), {2, 2});
     }},
    {"GroupsAndTransposedConvolution",
     {{0, 2, 5}, {2, 1, 3}, {2, 2, 2}},
     [](X x) { return conv_transpose(avg_pool(conv(x[0], x[1], {.groups = 2}), {2}), x[2]); }},
    {"Attention", {{0, 2, 3, 2}}, [](X x) { return nn::attention(x[0], x[0], x[0], {true}); }},
    {"SequenceFirst",
     {{0, 2, 3}, {3, 3}},
     [](X x) { return matmul(transpose(x[0], {1, 0, 2}), x[1]); }},
    {"Dropout", {{0, 4}}, [](X x) { return nn::dropout(random::key(1), x[0], 0.5); }},
    {"Embedding", {{0, 2}, {2, 3}}, [](X x) { return take(x[1], labels_for(x)); }},
    {"RowsByIndex", {{0, 3}}, [](X x) { return take(x[0], iota(4) * 3, 0, OutOfRange::clamp); }},
    {"ScatterAdd",
     {{0, 2}, {2}},
     [](X x) { return scatter_add(x[1], labels_for(x), x[0] * x[0], 0); }},
    {"AlongRows",
     {{0, 4}},
     [](X x) {
       return concatenate({sort(x[0]), cumsum(x[0]), pad(flip(x[0], 1), {{}, {1, 0}})}, 1);
     }},
    {"Vmap",
     {{0, 3}, {3, 2}},
     [](X x) { return vmap([&](T row) { return matmul(row, x[1]) * sum(row); })(x[0]); }},
    {"VmapOfAnInnerAxis",
     {{0, 2, 3}, {3, 2}},
     [](X x) { return vmap([&](T rows) { return sum(matmul(rows, x[1]), {0}); }, {1})(x[0]); }},
    {"GradientOfEachExample",
     {{0, 3}, {3, 2}},
     [](X x) {
       const auto loss = [](T w, T row) { return sum(tanh(matmul(row, w))); };
       return vmap(grad(loss), {unmapped, 0})(x[1], x[0]);
     }},
    {"Scan", {{0, 4, 3}, {3, 3}}, [](X x) { return recurrent(x, {}, false); }},
    {"ScanThatMixesTheBatch", {{0, 18, 3}, {3, 3}}, [](X x) { return recurrent(x, {}, true); }},
    {"CountedScanInReverse",
     {{0, 4, 3}, {3, 3}},
     [](X x) { return recurrent(x, {true, scalar(3)}, true); }},
    {"Iterate",
     {{0, 3}},
     [](X x) {
       return iterate(9, [](T y) { return sum(y * y) < 0.01; }, [](T y) { return y / 2; }, x[0]);
     }},
    {"IterateInEachBatchElement",
     {{0, 3}},
     [](X x) {
       return vmap([](T row) {
         return iterate(9, [](T y) { return sum(y * y) < 0.1; }, [](T y) { return y / 2; }, row);
       })(x[0]);
     }},
    {"Branches",
     {{0, 3}, {3}},
     [](X x) {
       const auto either = [&](T taken) {
         return cond(
             taken, [&] { return x[0] * sum(x[0] * x[1]); },
             [&] { return broadcast_to(x[1], x[0].shape()); });
       };
       return either(sum(x[0]) > 0) + either(sum(x[0]) <= 0) * 2;
     }},
    {"CustomRules",
     {{0, 3}, {3, 3}},
     [](X x) {
       const auto layer = custom_vjp([](T y) { return std::pair{sin(y), cos(y)}; },
                                     [](T slope, T dy) { return std::tuple{dy * slope}; });
       return remat([&](T y) { return layer(matmul(y, x[1])); })(x[0]);
     }},
    {"Total",
     {{0, 3}},
     [](X x) {
       const Total total;
       return total.collect(scalar(0.0), [&] { total.add(sum(x[0] * x[0])); });
     }},
};

class SplitBatch : public testing::TestWithParam<BatchCase> {
 protected:
  /// The value, and the gradients of the sum of its sines.
  static Tensors with_gradients(const Tensors& x) {
    Tensors results = grad([](const Tensors& y) { return sum(sin(GetParam().function(y))); })(x);
    results.push_back(GetParam().function(x));
    return results;
  }

  static void expect_one_device_results(std::int64_t batch, const Placement& placement) {
    SCOPED_TRACE(to_string(placement));
    Random random(7);
    Tensors whole;
    for (const Shape& shape : GetParam().shapes) {
      std::vector<std::int64_t> lengths = shape.lengths();
      if (whole.empty()) lengths[0] = batch;
      whole.push_back(random.tensor(lengths, DType::f64));
    }
    Tensors placed = whole;
    placed[0] = whole[0].to(placement);
    if (placed.size() > 1) placed[1] = whole[1].to(Placement::replicated(placement.devices()));

    const auto function = jit(Function(with_gradients));
    const Tensors found = function(placed);
    expect_close(found, function(on_reference(whole)));
    EXPECT_EQ(found[0].placement(), placed[0].placement());
    if (placed.size() > 1) {
      EXPECT_EQ(found[1].placement(), placed[1].placement());
    }
  }
};

TEST_P(SplitBatch, MatchesOneDevice) { expect_one_device_results(7, Placement::split(cpus(3), 0)); }

TEST_P(SplitBatch, MatchesOneDeviceWithEmptyShards) {
  expect_one_device_results(5, Placement::split(cpus(3), 0, {0, 0, 2, 5}));
  expect_one_device_results(1, Placement::split(cpus(2), 0));
}

TEST_P(SplitBatch, MatchesOneDeviceOnHalfOfAMesh) {
  expect_one_device_results(4, Placement::cut(square(), {{0, {"model"}}}));
}

INSTANTIATE_TEST_SUITE_P(Of, SplitBatch, testing::ValuesIn(kBatchCases),
                         testing::PrintToStringParamName());

TEST(SplitPrograms, AProductMatchesWithEachPairOfItsAxesSharded) {
  Random random(3);
  const Tensors whole{random.tensor({3, 5, 4}, DType::f64), random.tensor({4, 6}, DType::f64)};
  const auto product = jit(Function([](X x) {
    Tensors results = grad([](X y) { return sum(sin(matmul(y[0], y[1]))); })(x);
    results.push_back(jvp([&](T w) { return tanh(matmul(x[0], w) + 1); }, x[1], x[1]).second);
    return results;
  }));
  const Tensors expected = product(on_reference(whole));
  // The axes are the two of the rows, the depth and the columns.
  for (int first = 0; first < 4; ++first) {
    for (int second = first + 1; second < 4; ++second) {
      std::vector<Cut> left;
      std::vector<Cut> right;
      for (const auto& [axis, name] : {std::pair{first, "data"}, {second, "model"}}) {
        if (axis < 3) left.push_back({axis, {name}});
        if (axis > 1) right.push_back({axis - 2, {name}});
      }
      SCOPED_TRACE(std::to_string(first) + std::to_string(second));
      expect_close(product(Tensors{whole[0].to(Placement::cut(square(), left)),
                                   whole[1].to(Placement::cut(square(), right))}),
                   expected);
    }
  }
}

TEST(SplitPrograms, AnOptimiserKeepsItsStateWhereTheParametersLie) {
  Random random(13);
  const Tensor x = random.tensor({4, 3, 6}, DType::f64);
  const nn::Attention whole = nn::Attention::make(random::key(1), 6, 2, DType::f64);
  int traces = 0;
  const auto step =
      jit([&](const nn::Attention& layer, const nn::AdamState<nn::Attention>& state, T batch) {
        ++traces;
        const auto loss = [&](const nn::Attention& own) { return mean(sin(own(batch, batch))); };
        return nn::AdamW{}.update(layer, nn::clip_by_global_norm(grad(loss)(layer), 0.01), state);
      });
  const auto trained = [&](nn::Attention layer, T batch) {
    auto state = nn::AdamW::init(layer);
    for (int i = 0; i < 2; ++i) std::tie(layer, state) = step(layer, state, batch);
    return Tensors{layer.query, layer.output, state.mean.key, state.square.value};
  };
  const auto by_heads = [](T weight, int axis) {
    return weight.to(Placement::cut(square(), {{axis, {"model"}}}));
  };
  const Tensors found = trained({by_heads(whole.query, 1), by_heads(whole.key, 1),
                                 by_heads(whole.value, 1), by_heads(whole.output, 0)},
                                x.to(Placement::cut(square(), {{0, {"data"}}})));
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(found[2].placement(), Placement::cut(square(), {{1, {"model"}}}));
  expect_close(found, trained(whole, x.to("reference")), 1e-9);
}

TEST(SplitPrograms, AProductIsInRangeThoughThatOfEachShardIsNot) {
  const Tensor x = tensor<float>({0x3p100, 0x1p100, 0x1p-100, 0x1p-100}, {4, 1}) * ones({2});
  const Tensor sharded = x.to(Placement::cut(square(), {{0, {"data"}}, {1, {"model"}}}));
  EXPECT_THAT(doubles(prod(sharded, {0})), testing::ElementsAreArray({3, 3}));
  EXPECT_EQ(prod(sharded, {0}).placement(), sum(sharded, {0}).placement());
  const Tensor small = tensor<float>({2, 3, 4}, {3}).to(Placement::split(cpus(2), 0));
  EXPECT_THAT(doubles(grad([](T v) { return prod(v); })(small)),
              testing::ElementsAreArray({12, 8, 6}));
}

TEST(SplitPrograms, AViewOrASymbolicTensorCanBeSplit) {
  const Placement rows = Placement::split(cpus(2), 0);
  const Tensor view = transpose(reshape(iota(6), {2, 3}));
  EXPECT_THAT(view.to(rows).to_vector<std::int64_t>(),
              testing::ElementsAreArray({0, 3, 1, 4, 2, 5}));
  const Tensor total = sum(transpose(symbolic({8, 4}, DType::f32).to(rows)), {0});
  EXPECT_EQ(total.placement(), rows);
  EXPECT_EQ(total.representation().id(), "symbolic");
}

TEST(SplitPrograms, TheGradientOfAMoveIsTheMoveBack) {
  const Tensor x = tensor<double>({1, 2, 3, 4, 5, 6}, {2, 3});
  const auto loss = [](T y) {
    const Tensor columns = y.to(Placement::split(cpus(3), 1));
    return sum((columns * columns).to("reference"));
  };
  for (const Placement& home : {Placement("cpu:5"), Placement::split(cpus(2), 0)}) {
    const Tensor slope = grad(loss)(x.to(home));
    EXPECT_EQ(slope.placement(), home);
    EXPECT_THAT(slope.to_vector<double>(), testing::ElementsAreArray({2, 4, 6, 8, 10, 12}));
  }
}

TEST(SplitPrograms, AnElementOfAShardedTableKeepsItsBits) {
  Random random(5);
  for (const DType dtype : kAllDTypes) {
    const Tensor table = random.any_bits(16, dtype);
    const Tensor indices = flip(iota(16), 0);
    EXPECT_EQ(digest({take(table.to(Placement::split(cpus(3), 0)), indices)}),
              digest({flip(table, 0)}))
        << to_string(dtype);
  }
  const Tensor flags = (iota(4) == 3).to(Placement::split(cpus(2), 0));
  EXPECT_TRUE(any(flags).item<bool>());
  EXPECT_FALSE(all(flags).item<bool>());
}

TEST(SplitPrograms, AConstantChannelHasAVarianceOfExactlyZero) {
  const Moments both = moments(full({7}, 0.1, DType::f32).to(Placement::split(cpus(3), 0)), {0});
  EXPECT_EQ(both.mean.item<float>(), 0.1F);
  EXPECT_EQ(both.variance.item<float>(), 0);
}

TEST(SplitPrograms, AVarianceIsInRangeThoughThatOfAShardIsNot) {
  const Tensor x =
      tensor<float>({0x1p64F, -0x1p64F, 0, 0, 0, 0, 0, 0}, {8}).to(Placement::split(cpus(4), 0));
  EXPECT_EQ(variance(x).item<float>(), 0x1p126F);
  const std::vector<float> normal = nn::LayerNorm::make(8)(x * 0x1p63).to_vector<float>();
  EXPECT_EQ(normal, (std::vector<float>{2, -2, 0, 0, 0, 0, 0, 0}));
}

TEST(SplitPrograms, AMeanKeepsAnInfinityAndSurvivesAnOverflow) {
  constexpr float kHuge = std::numeric_limits<float>::max();
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Tensor x = tensor<float>({kInfinity, 1, -kHuge, 1, -kInfinity, kHuge}, {2, 3});
  EXPECT_THAT(mean(x.to(Placement::split(cpus(2), 0)), {0}).to_vector<float>(),
              testing::ElementsAre(kInfinity, -kInfinity, 0));
}

TEST(SplitPrograms, AFaultOnOneCardIsThrownWhicheverResultIsRead) {
  const DeviceSet cards{"emu32", "emu64"};
  const auto checked = jit([](T flags, T copies) {
    require(flags, "all are set");
    return copies + 1;
  });
  const Tensor flags = tensor<bool>({true, false}, {2}).to(Placement::split(cards, 0));
  const Tensor copies = scalar(1).to(Placement::replicated(cards));
  EXPECT_EQ(thrown<RequireError>([&] { checked(flags, copies).item<int>(); }),
            "require: all are set (false at [1] of [2])");
}

TEST(SplitPrograms, TheFirstDeviceSteersWhereCopiesDiffer) {
  Tensor x = ones({2}, DType::f64).to(Placement::split(cpus(2), 0));
  // As `fast` may leave them on devices of two kinds.
  const Tensor limit =
      detail::Handles::make({DType::f64, {}, Placement::replicated(cpus(2))},
                            detail::Shards{{scalar(7.0).to("cpu"), scalar(30.0).to("cpu:1")}});
  const Tensor doubled =
      iterate(9, [&](T y) { return sum(y) > limit; }, [](T y) { return y * 2; }, x);
  EXPECT_THAT(doubles(doubled), testing::ElementsAreArray({4, 4}));
  const Tensor chosen = cond(limit < 10, [&] { return x * sum(x); }, [&] { return x; });
  EXPECT_THAT(doubles(chosen), testing::ElementsAreArray({2, 2}));
}

TEST(SplitPrograms, AProbeHearsASplitValue) {
  const Probe probe;
  const auto step = [&](T carry, T row) {
    probe.emit(carry);
    return std::pair{carry + row, row};
  };
  probe.collect([&] { scan(step, iota(3).to(Placement::split(cpus(2), 0)), iota(2) + 5); });
  EXPECT_THAT(probe.rows().at(0).to_vector<std::int64_t>(),
              testing::ElementsAreArray({0, 1, 2, 5, 6, 7}));
}

TEST(SplitPrograms, ACircuitTakesASplitBatchAndNamesARecordInTheWhole) {
  Circuit circuit;
  const Wire a = circuit.source({.min = 0, .max = 100, .grid = 1});
  const LayerProgram layers = circuit.compile({circuit.affine(circuit.greater(a, 4) * -2 + 12)});
  const Placement rows = Placement::split(cpus(2), 0);
  EXPECT_THAT(layers(tensor<float>({3, 5, 9}, {3, 1}).to(rows)).to_vector<float>(),
              testing::ElementsAreArray({12, 10, 10}));
  EXPECT_THAT(thrown<RequireError>([&] { layers(tensor<float>({3, 5, 200}, {3, 1}).to(rows)); }),
              testing::HasSubstr("record 2"));
}

}  // namespace
}  // namespace topos::test::shard
