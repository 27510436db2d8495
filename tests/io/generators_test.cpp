// The generators decide what a benchmark means, so these tests hold them to what the docs promise.

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <gmock/gmock.h>

#include "tests/io/files.hpp"
#include "tests/support/data.hpp"
#include "topos/io.hpp"

namespace topos::io {
namespace {

using testing::HasSubstr;

Tensor results(const std::string& name, std::int64_t batch, ModelOptions options = {}) {
  options.device = "cpu";
  const Model model = load_model(name, options);
  return model(model.generate_inputs({{"batch", batch}})).at("y");
}

double percent_alive(const Tensor& y) {
  const std::vector<bool> alive = any(y != 0, {1}).to_vector<bool>();
  return 100.0 * std::ranges::count(alive, true) / alive.size();
}

std::vector<std::int32_t> row_of(const SparseTensor& layer, std::int64_t row) {
  return {layer.columns().begin() + layer.offsets()[row],
          layer.columns().begin() + layer.offsets()[row + 1]};
}

/// For each input of a block of radixnet layers, the class modulo width / 16 that it stands for.
/// It fails the test unless all the layers follow the challenge's rule with those classes.
std::vector<int> classes_in_block(std::span<const SparseTensor> block) {
  const auto width = static_cast<int>(block[0].shape()[0]);
  const int modulus = width / 16;
  std::vector<int> classes;
  for (int input = 0; input < width; ++input) {
    const std::vector<std::int32_t> first = row_of(block[0], input);
    const int own = classes.emplace_back(first[0] + 1 == first[1] ? first[1] : first[0]);
    for (std::size_t k = 0; k < block.size(); ++k) {
      std::vector<std::int32_t> expected;
      for (int output = 0; output < width; ++output) {
        const int distance = (own - output + width) % modulus;
        if (distance == 0 || distance == 1 << k) expected.push_back(output);
      }
      if (row_of(block[k], input) == expected) continue;
      ADD_FAILURE() << "input " << input << " of layer " << k << " in its block";
      return {};
    }
  }
  for (int own = 0; own < modulus; ++own) EXPECT_EQ(std::ranges::count(classes, own), 16);
  return classes;
}

TEST(RandomNetwork, GivesEachNeuronThirtyTwoDistinctInputsOfBothSigns) {
  for (const int width : {32, 100}) {
    const Model model = load_model("random:" + std::to_string(width) + "x2");
    for (const SparseTensor& layer : model.network()->layers) {
      EXPECT_EQ(layer.entries(), 32 * width);
      std::vector<std::set<int>> inputs(width);
      for (int row = 0; row < width; ++row) {
        for (const int column : row_of(layer, row)) inputs[column].insert(row);
      }
      EXPECT_THAT(inputs, testing::Each(testing::SizeIs(32)));
      const std::vector<float> values = layer.values().to_vector<float>();
      const auto negative = std::ranges::count_if(values, [](float value) { return value < 0; });
      EXPECT_NEAR(static_cast<double>(negative) / values.size(), 0.5, 0.05);
    }
  }
}

TEST(RandomNetwork, KeepsEveryRowAliveUnsaturatedAndDistinct) {
  constexpr std::int64_t kBatch = 256;
  for (const char* name : {"random:1024x1", "random:1024x30", "random:1024x120", "random:4096x8",
                           "random:128x1920", "random:32x120"}) {
    const Tensor y = results(name, kBatch);
    const std::vector<float> squares = (sum(y * y, {1}) / y.shape()[1]).to_vector<float>();
    EXPECT_GT(std::sqrt(std::ranges::min(squares)), 0.05) << name;
    EXPECT_LT(std::sqrt(std::ranges::max(squares)), 2) << name;
    EXPECT_LT(max(y).item<float>(), 16) << name;
    EXPECT_GT(std::set(squares.begin(), squares.end()).size(), 0.95 * kBatch) << name;
  }
}

TEST(Radixnet, HasTheChallengesStructureWeightsBiasAndCap) {
  const Model model = load_model("radixnet:256x12");
  const std::span layers(model.network()->layers);
  const std::vector<int> first = classes_in_block(layers.first(4));
  for (int input = 0; input < std::ssize(first); ++input) ASSERT_EQ(first[input], input % 16);
  const std::vector<int> second = classes_in_block(layers.subspan(4, 4));
  EXPECT_NE(second, first);
  EXPECT_NE(classes_in_block(layers.last(4)), second);
  EXPECT_THAT(layers.back().values().to_vector<float>(), testing::Each(0.0625F));
  EXPECT_EQ(model.network()->cap, 32);
  for (const auto& [width, bias] :
       {std::pair{1024, -0.3F}, {4096, -0.35F}, {16384, -0.4F}, {65536, -0.45F}}) {
    EXPECT_EQ(load_model("radixnet:" + std::to_string(width) + "x1").network()->bias, bias);
  }
}

TEST(Radixnet, MatchesTheRealNetwork) {
  TOPOS_SKIP_WITHOUT_REAL("challenge/layers");
  const Model real = load_model(test::real_file("challenge/layers"), {.layers = 12});
  const Model generated = load_model("radixnet:1024x12");
  for (int index = 0; index < 6; ++index) {
    EXPECT_TRUE(std::ranges::equal(real.network()->layers[index].columns(),
                                   generated.network()->layers[index].columns()));
  }
  for (const Model& model : {real, generated}) {
    EXPECT_EQ(classes_in_block(std::span(model.network()->layers).last(6)).size(), 1024);
  }
}

TEST(Radixnet, ImagesDieAtAboutTheRealPace) {
  // Of the first 1,200 real images, those alive at the start and after each layer. The generated
  // ones follow this curve one layer behind.
  constexpr std::array kRealAlive{1200, 1098, 786, 415, 196, 98, 56, 31, 22, 21};
  for (int layers = 1; layers <= std::ssize(kRealAlive); ++layers) {
    const double real = 100.0 * kRealAlive[layers - 1] / kRealAlive[0];
    const double alive = percent_alive(results("radixnet:1024x120", 2400, {.layers = layers}));
    EXPECT_NEAR(alive, real, 1 + real / 5) << layers;
  }
}

TEST(Radixnet, OneToFourPercentSurviveAtEachWidth) {
  for (int width = 64; width <= 4096; width *= 2) {
    const double alive = percent_alive(results("radixnet:" + std::to_string(width) + "x60", 2000));
    EXPECT_GE(alive, 1) << width;
    EXPECT_LE(alive, 4) << width;
  }
}

TEST(Generators, SmallerNetworksAndBatchesAreTheStartOfLargerOnes) {
  for (const std::string kind : {"random", "radixnet"}) {
    EXPECT_EQ(digest({results(kind + ":128x2", 300)}),
              digest({slice(results(kind + ":128x9", 700, {.layers = 2}), 0, 0, 300)}));
    const Model model = load_model(kind + ":128x1");
    EXPECT_NE(digest({model.generate_inputs({{"batch", 4}}, 0).at("x")}),
              digest({model.generate_inputs({{"batch", 4}}, 1).at("x")}));
  }
}

// Saved results and recorded timings refer to these networks, so a change must be deliberate.
TEST(Generators, GiveTheSameBitsInEveryRelease) {
  EXPECT_EQ(digest({results("random:256x8", 16)}), "fafe3ea87ad3b0ec3be36cb5ff84bdbd");
  EXPECT_EQ(digest({results("radixnet:256x6", 200)}), "c179858affe2b033a2ebbf17d96f93a4");
}

TEST(Generators, SayWhatIsWrongWithAName) {
  const auto refusal = [](const char* name) { return test::thrown([&] { load_model(name); }); };
  for (const char* name : {"random:", "random:64", "random:64x", "random:x2", "random:64x2x2",
                           "random:99999999999999999999x1"}) {
    EXPECT_THAT(refusal(name), HasSubstr("as in random:1024x120"));
  }
  EXPECT_THAT(refusal("random:31x1"), HasSubstr("a width from 32"));
  EXPECT_THAT(refusal("random:64x0"), HasSubstr("a depth from 1"));
  EXPECT_THAT(refusal("radixnet:1000x1"), HasSubstr("a power of two"));
  EXPECT_THAT(refusal("radix:1024x1"), HasSubstr("radixnet:WIDTHxDEPTH"));
  EXPECT_THROW(load_model("random:16777216x100000"), DeviceError);
}

}  // namespace
}  // namespace topos::io
