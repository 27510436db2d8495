// The sparse chain: whatever it skips or shares, it gives the reference's bits.

#include <cmath>
#include <limits>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using Activation = std::function<Tensor(const Tensor&)>;

/// Row j of each layer lists the inputs of output j.
using Layers = std::vector<SparseTensor>;

class Chain : public DeviceTest {
 protected:
  /// Runs `x`, a record a row, through the layers, and expects one step with the
  /// reference's bits. Gives the share of the edges that were executed.
  double expect_chain(const Layers& layers, const Activation& activate, const Tensor& x) {
    Layers transposes;
    std::int64_t weights = 0;
    for (const SparseTensor& layer : layers) {
      transposes.push_back(transposed(layer));
      weights += layer.entries();
    }
    const auto forward = jit([&](Tensor y) {
      for (const SparseTensor& layer : transposes) y = activate(matmul(y, layer));
      return y;
    });
    const std::int64_t before = counters(device()).executed_edges;
    const Tensor y = forward(x.to(device()));
    const std::int64_t executed = counters(device()).executed_edges - before;
    EXPECT_EQ(forward.plan(x.to(device())).steps, 1) << forward.plan(x.to(device()));
    EXPECT_EQ(compare({y}, {forward(x.to("reference"))}).first_mismatch, "");
    return static_cast<double>(executed) / static_cast<double>(weights * x.shape()[0]);
  }

  Layers square_layers(int depth, std::int64_t width, std::int64_t terms,
                       DType dtype = DType::f32) {
    Layers layers;
    for (int i = 0; i < depth; ++i) layers.push_back(random_.sparse({width, width}, terms, dtype));
    return layers;
  }

  /// Each output copies one input, so that a record lives for as many layers as its magnitude says.
  static Layers shifts(int depth, std::int32_t width, float last_weight = 1) {
    std::vector<std::int64_t> offsets{0};
    std::vector<std::int32_t> columns;
    for (std::int32_t output = 0; output < width; ++output) {
      columns.push_back((output + 1) % width);
      offsets.push_back(output + 1);
    }
    std::vector<float> weights(width, 1);
    Layers layers(depth - 1, csr(offsets, columns, weights, {width, width}));
    weights[0] = last_weight;
    layers.push_back(csr(offsets, columns, weights, {width, width}));
    return layers;
  }

  /// Records with one positive feature, mostly small, of which every 29th is above 100.
  Tensor fading_records(std::int64_t records, std::int64_t width) {
    std::vector<float> values(records * width);
    for (std::int64_t record = 0; record < records; ++record) {
      const auto size =
          record % 29 == 7 ? 100 + record : random_.integer(0, 3) * random_.integer(0, 3);
      values[record * width + random_.integer(0, width - 1)] = static_cast<float>(size);
    }
    return tensor(values, {records, width});
  }

  static Tensor fade(const Tensor& y) { return relu(y - 1); }

  Random random_{1};
};

TEST_P(Chain, RandomLayersAgreeAtEveryBatchSize) {
  const Layers layers = square_layers(4, 70, 9);
  for (const std::int64_t records : {1, 3, 17, 64, 333}) {
    SCOPED_TRACE(records);
    expect_chain(
        layers, [](const Tensor& y) { return clamp(y + 0.1, 0, 1.5); },
        random_.tensor({records, 70}));
  }
}

TEST_P(Chain, UnevenRowsAndWidthsAgreeInBothPrecisions) {
  const auto uneven = [](std::int64_t row) { return row % 19 == 2 ? 250 + 9 * row : row % 5; };
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Layers layers{random_.sparse({50, 13}, uneven, dtype),
                        random_.sparse({131, 50}, uneven, dtype),
                        random_.sparse({3, 131}, uneven, dtype)};
    expect_chain(layers, [](const Tensor& y) { return y; }, random_.tensor({90, 13}, dtype));
  }
}

TEST_P(Chain, OutputsThatReadTheSameInputsKeepTheirOwnWeights) {
  // Groups of 1 to 19 outputs, scattered, and one group whose rows are longer than a chunk.
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> columns;
  for (std::int32_t output = 0; output < 200; ++output) {
    const auto group = static_cast<std::int32_t>(std::sqrt(output * 37 % 200 / 2));
    for (std::int32_t k = 0; k < (group == 3 ? 300 : 4 + group % 3); ++k)
      columns.push_back((group * 17 + k * k) % 200);
    offsets.push_back(std::ssize(columns));
  }
  const auto layer = [&] {
    return csr(offsets, columns, random_.tensor({offsets.back()}), {200, 200});
  };
  expect_chain(
      {layer(), layer()}, [](const Tensor& y) { return relu(y); }, random_.tensor({70, 200}));
}

TEST_P(Chain, AnyElementwiseActivationFuses) {
  const Layers layers = square_layers(3, 40, 5);
  const Tensor bias = random_.tensor({40});
  const Tensor x = random_.tensor({75, 40});
  const std::vector<Activation> activations{
      [&](const Tensor& y) { return relu(bias + y); },
      [&](const Tensor& y) { return clamp(y - flip(bias, 0), -0.5, 0.5); },
      [&](const Tensor& y) { return 1 - y; },
      [&](const Tensor& y) { return maximum(y, bias); },
      [&](const Tensor& y) { return where(y > 0, y, y * 0.01) * sigmoid(y + bias * 2); },
  };
  for (const Activation& activation : activations) expect_chain(layers, activation, x);
}

TEST_P(Chain, BoundsTreatZerosAndNaNsAsTheReferenceDoes) {
  // The products underflow to -0 and +0.
  const Layers layers{csr<float>({0, 1, 2}, {0, 1}, {0x1p-100F, 0x1p-100F}, {2, 2})};
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Tensor x = tensor<float>({-0x1p-100F, 0x1p-100F, nan, -INFINITY, INFINITY, 1}, {3, 2});
  for (const float bound : {0.0F, -0.0F, nan}) {
    expect_chain(layers, [&](const Tensor& y) { return maximum(y, bound); }, x);
    expect_chain(layers, [&](const Tensor& y) { return minimum(y, bound); }, x);
  }
}

TEST_P(Chain, RecordsThatDieAreDroppedAndSurvivorsKeepTheirPlaces) {
  EXPECT_LT(expect_chain(shifts(40, 24), fade, fading_records(1500, 24)), 0.25);
}

TEST_P(Chain, NoRecordIsDroppedBeforeAWeightThatIsNotFinite) {
  EXPECT_EQ(expect_chain(shifts(12, 8, INFINITY), fade, fading_records(200, 8)), 1);
}

TEST_P(Chain, NoRecordIsDroppedWhenTheActivationRevivesIt) {
  // A record of ones becomes all zero, and then all one again.
  const Tensor x = cast(random_.tensor({150, 1}, DType::boolean), DType::f32) * ones({8});
  EXPECT_GT(expect_chain(shifts(9, 8), [](const Tensor& y) { return 1 - y; }, x), 0.85);
}

TEST_P(Chain, DroppedRecordsStillGetTheLastLayersBias) {
  const Layers layers = shifts(10, 16);
  const Tensor bias = random_.tensor({16, 1});
  const auto by_columns = [&](Tensor y) {
    for (const SparseTensor& layer : layers) y = fade(matmul(layer, y));
    return y + bias;
  };
  expect_reference_bits(by_columns, transpose(fading_records(700, 16)));
}

TEST_P(Chain, RecordsAsColumnsAgree) {
  const Layers layers = square_layers(3, 50, 7);
  const auto by_columns = [&](Tensor y) {
    for (const SparseTensor& layer : layers) y = tanh(matmul(layer, y));
    return y;
  };
  expect_reference_bits(by_columns, random_.tensor({50, 203}));
  expect_reference_bits(by_columns, random_.tensor({50}));
}

TEST_P(Chain, HalfPrecisionRoundsAfterEveryOperation) {
  const Layers layers = square_layers(3, 30, 6, DType::f16);
  const auto network = [&](Tensor y) {
    for (const SparseTensor& layer : layers) y = relu(matmul(y, layer) + 0.1);
    return y;
  };
  expect_reference_bits(network, random_.tensor({4, 9, 30}, DType::f16));
}

TEST_P(Chain, WideLayersAgree) {
  expect_chain(
      square_layers(3, 70'000, 2), [](const Tensor& y) { return relu(y); },
      random_.tensor({3, 70'000}));
}

TEST_P(Chain, ValuesReadFromOutsideEndAChainAndKeepTheirBits) {
  const Layers layers = square_layers(3, 30, 4);
  const auto residual = [&](const Tensor& x, const Tensor& gain) {
    const Tensor before = matmul(x, layers[0]);
    const Tensor hidden = relu(before) * gain;
    return std::pair{before, matmul(relu(matmul(hidden, layers[1])), layers[2]) + hidden};
  };
  expect_reference_bits(residual, random_.tensor({21, 30}), random_.tensor({21, 1}));
}

TEST_P(Chain, WorkingMemoryDoesNotGrowWithDepth) {
  const Tensor x = random_.tensor({100, 32}).to(device());
  const auto arena_at = [&](int depth) {
    const Layers layers = square_layers(depth, 32, 3);
    const auto network = jit([&](Tensor y) {
      for (const SparseTensor& layer : layers) y = relu(matmul(y, layer));
      return y;
    });
    return network.plan(x).arena_bytes;
  };
  EXPECT_EQ(arena_at(200), arena_at(2));
}

TOPOS_ON_SETUPS(Chain, planned_setups());

}  // namespace
}  // namespace topos::test
