#include <cmath>

#include <gmock/gmock.h>

#include "tests/programs/released_files.hpp"
#include "tests/support/data.hpp"
#include "topos/export.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;

class ReleasedFiles : public testing::Test {
 protected:
  template <class Tree>
  Tree loaded(const std::string& name, const Tree& like) const {
    return io::load_checkpoint(released_file(scratch, name + ".safetensors"), like);
  }

  static std::vector<double> numbers(const nn::Linear& layer) {
    return doubles(concatenate({reshape(layer.weight, {2}), layer.bias}));
  }

  Scratch scratch;
};

TEST_F(ReleasedFiles, ACheckpointOfEveryDType) {
  std::map<std::string, Tensor> like{{"special", zeros({4})}, {"empty", zeros({0, 2})}};
  for (const DType dtype : kAllDTypes) like[std::string(to_string(dtype))] = zeros({2, 3}, dtype);
  const auto tree = loaded("dense", like);
  for (const DType dtype : kAllDTypes) {
    const Tensor& found = tree.at(std::string(to_string(dtype)));
    EXPECT_EQ(found.dtype(), dtype);
    EXPECT_EQ(doubles(found), dtype == DType::boolean ? std::vector<double>({0, 1, 1, 1, 1, 1})
                                                      : std::vector<double>({0, 1, 2, 3, 64, 127}));
  }
  EXPECT_EQ(digest({tree.at("special")}),
            digest({tensor<float>({-0.0F, NAN, -INFINITY, 0x1p-149F}, {4})}));
}

TEST_F(ReleasedFiles, ACheckpointOfPlainAndBlockCsr) {
  const std::vector like{csr<float>({0, 0, 0}, {}, {}, {2, 3}),
                         block_csr({{0, 0, 1}, {0}, zeros({1, 2, 2})}, {4, 4})};
  const std::vector tree = loaded("sparse", like);
  EXPECT_THAT(tree[0].offsets(), ElementsAreArray({0, 2, 3}));
  EXPECT_THAT(tree[0].columns(), ElementsAreArray({2, 0, 1}));
  EXPECT_THAT(doubles(tree[0].values()), ElementsAreArray({1, 2, 3}));
  const BlockArrays blocks = block_arrays(tree[1]);
  EXPECT_THAT(blocks.offsets, ElementsAreArray({0, 1, 1}));
  EXPECT_THAT(blocks.columns, ElementsAreArray({1}));
  EXPECT_THAT(doubles(blocks.blocks), ElementsAreArray({4, 5, 6, 7}));
}

// The layer (1, 2; 3) took one step with the gradient (4, -8; 2). Adam had the rate 1/4 and the
// betas 1/2 and 3/4. The f16 batch norm saw 1 and 5, with the momentum 1/2.
TEST_F(ReleasedFiles, ACheckpointOfOptimisersAndNarrowStatistics) {
  const nn::Linear blank{zeros({2, 1}), zeros({1})};
  for (const DType kept : {DType::f16, DType::f32}) {
    const auto [layer, adam, sgd, norm, running] =
        loaded("training", std::tuple{blank, nn::Adam::init(blank), nn::Sgd::init(blank),
                                      nn::BatchNorm::make(1, DType::f16),
                                      nn::RunningStatistics{zeros({1}, kept), zeros({1}, kept)}});
    EXPECT_THAT(numbers(layer), ElementsAreArray({0.75, 2.25, 2.75}));
    EXPECT_THAT(numbers(adam.mean), ElementsAreArray({2, -4, 1}));
    EXPECT_THAT(numbers(adam.square), ElementsAreArray({4, 16, 1}));
    EXPECT_THAT(numbers(sgd.velocity), ElementsAreArray({4, -8, 2}));
    EXPECT_THAT(doubles(stack({adam.step, sgd.step})), ElementsAreArray({1, 1}));
    EXPECT_THAT(doubles(stack({norm.scale, norm.shift})), ElementsAreArray({1, 0}));
    EXPECT_THAT(doubles(stack({running.mean, running.variance})), ElementsAreArray({1.5, 4.5}));
    EXPECT_EQ(running.variance.dtype(), kept);
  }
}

TEST_F(ReleasedFiles, ACheckpointOfPadicNumbersAndASection) {
  const PadicTensor blank = padic(zeros({2}, DType::i32), {5, 3});
  const auto [exact, rough, section] =
      loaded("domains",
             std::tuple{blank, ball(blank, 0), restrict(zeros({3}), Cover({3}, {{0, 1}, {1, 2}}))});
  EXPECT_THAT(doubles(exact.limbs()), ElementsAreArray({7, 124}));
  EXPECT_THAT(doubles(rough.limbs()), ElementsAreArray({2, 4}));
  EXPECT_THAT(doubles(precision(rough)), ElementsAreArray({1, 1}));
  EXPECT_THAT(doubles(section.stacked()), ElementsAreArray({10, 20, 20, 30}));
}

// relu(x [[2, 0, 1], [0, 3, 0]] - (1, 1, 3)), with a sparse matrix.
TEST_F(ReleasedFiles, AProgramWithItsInputs) {
  const io::Model model = io::load_model(released_file(scratch, "program.topos"));
  const io::NamedTensors inputs = model.generate_inputs({});
  EXPECT_THAT(doubles(inputs.at("x")), ElementsAreArray({2, 5}));
  EXPECT_THAT(doubles(model(inputs).at("y")), ElementsAreArray({3, 14, 0}));
}

TEST_F(ReleasedFiles, ANetworkAndItsSavedResults) {
  const io::Model model = io::load_model(released_file(scratch, "network.topos"));
  EXPECT_EQ(model.default_lengths().at("batch"), 3);
  const Tensor x = tensor<float>({0, 0, 0, 1, 0, 0, 0, 5, 0}, {3, 3});
  for (const Tensor& y :
       {model({{"x", x}}).at("y"), io::load_tensor(released_file(scratch, "results.npy")),
        io::load_tensor(released_file(scratch, "results.safetensors"))}) {
    EXPECT_THAT(doubles(y), ElementsAreArray({0, 0, 2, 10, 0, 0}));
  }
}

}  // namespace
}  // namespace topos::test
