#include <thread>

#include <gmock/gmock.h>

#include "tests/io/packing.hpp"
#include "tests/support/data.hpp"
#include "topos/io.hpp"

namespace topos::io {
namespace {

using test::thrown;
using testing::AllOfArray;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

constexpr const char* kBanner = "%%MatrixMarket matrix coordinate real general\n";

class LayerFolder : public testing::Test {
 protected:
  void mtx(const std::string& name, const std::string& body) {
    scratch.write(name, kBanner + body);
  }

  Model load(ModelOptions options = {}) {
    options.device = "cpu";
    options.warn = [this](const std::string& warning) { warnings.push_back(warning); };
    return load_model(scratch.path(), options);
  }

  std::string refusal(const ModelOptions& options = {}) {
    return thrown([&] { load(options); });
  }

  static std::vector<float> call(const Model& model, const std::vector<float>& record) {
    return model({{"x", tensor<float>(record, {1, std::ssize(record)})}})
        .at("y")
        .to_vector<float>();
  }

  test::Scratch scratch;
  std::vector<std::string> warnings;
};

TEST_F(LayerFolder, EachLayerMultipliesAddsTheBiasAndClamps) {
  mtx("l1.mtx", "2 3 4\n1 1 2\n2 1 1\n1 2 -1\n2 3 10\n");
  mtx("l2.mtx", "3 2 3\n1 1 1\n2 1 100\n3 2 0.5\n");
  EXPECT_THAT(call(load(), {1, 2}), ElementsAreArray({4, 10}));
  EXPECT_THAT(call(load({.layers = 1}), {1, 2}), ElementsAreArray({4, 0, 20}));
  EXPECT_THAT(call(load({.bias = -1, .cap = 8}), {1, 2}), ElementsAreArray({2, 3}));
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(LayerFolder, OrdersByTheLastNumberAndIgnoresOtherFiles) {
  mtx("v1-l10.mtx", "2 3 1\n2 3 3\n");
  scratch.write("v2-l09-final.TSV", "1\t2\t2\n");
  for (const char* name : {"README", "._v1-l10.mtx", "l11.mtx.bak", "l12.mtx/l1.mtx", "x1.npy"}) {
    scratch.write(name, "not a layer");
  }
  EXPECT_THAT(call(load(), {1}), ElementsAreArray({0, 0, 6}));
}

TEST_F(LayerFolder, TsvLayersTakeTheirSizesFromNeighboursAndNames) {
  scratch.write("l1.tsv", "2\t2\t1\n");
  scratch.write("l2.tsv", "3\t2\t1\n");
  mtx("l3.mtx", "4 5 0\n");
  scratch.write("n5-l4.tsv", "1\t1\t1\n");
  const Model model = load();
  std::vector<std::string> shapes;
  for (const SparseTensor& layer : model.network()->layers) {
    shapes.push_back(topos::to_string(layer.shape()));
  }
  EXPECT_THAT(shapes, ElementsAreArray({"[2, 3]", "[3, 4]", "[4, 5]", "[5, 5]"}));
  EXPECT_EQ(to_string(load({.layers = 1}).outputs().at(0)), "y: f32[batch, 3]");
}

TEST_F(LayerFolder, ATsvLayerIsNotMostlyMadeUp) {
  scratch.write("l1.tsv", "1\t900\t1\n");
  scratch.write("l2.tsv", "2\t1\t1\n");
  EXPECT_THAT(refusal(), HasSubstr("has 2 rows, but the one before it, l1.tsv, has 900 columns"));
  scratch.write("l2.tsv", "2\t1\t1\n900\t1\t0\n");
  EXPECT_EQ(load().weights().size(), 2);
  scratch.write("l3.tsv", "3\t1\t1\n");
  EXPECT_THAT(refusal(), HasSubstr("has 3 rows, but the one before it, l2.tsv, has 1 columns"));
}

TEST_F(LayerFolder, LayersMayBeInAnyFormatOfMatrices) {
  mtx("l1.mtx", "1 1 1\n1 1 2\n");
  scratch.write("l2.csv", "row,column,value\n1,2,1\n");
  scratch.write("l3.mtx.gz", test::gzipped(std::string(kBanner) + "2 2 1\n2 1 2\n"));
  scratch.write("l4.csv.gz", test::gzipped("1,2,0,0\n0,0,0,0\n"));
  scratch.write("l5.npz", test::npz_archive("coo_matrix"));
  save_tensor(scratch / "l6.npy", tensor<double>({1, 10, 0, 100, 0, 0}, {6, 1}));
  scratch.write("l7.csv", "0.5\n");
  scratch.write("labels.csv", "1\n");
  EXPECT_THAT(call(load(), {1}), ElementsAreArray({422}));
  EXPECT_THAT(warnings, ElementsAreArray({HasSubstr("labels.csv: it is left out")}));
}

TEST_F(LayerFolder, ALayerThatCannotBeReadIsNotSkipped) {
  mtx("l1.mtx", "1 1 0\n");
  scratch.write("l1.mtx.bak", "a copy");
  for (const char* name : {"l2.mtx.xz", "l2.txt", "l3.pt", "l2.mtx.part", "fc2.tsv.bz2",
                           "images2.csv", "batch0.csv"}) {
    EXPECT_EQ(load().weights().size(), 1);
    const std::string file = scratch.write(name, "1 1 1\n");
    EXPECT_THAT(refusal(), testing::StartsWith(file + ": it is"));
    std::filesystem::remove(file);
  }
}

TEST_F(LayerFolder, TheChallengesLayersStartAtOneAndHaveNoGap) {
  scratch.write("n4-l2.tsv", "1\t1\t1\n");
  mtx("n4-l4.mtx", "4 4 0\n");
  EXPECT_THAT(refusal(), HasSubstr("start at 1, but the first here is n4-l2.tsv"));
  scratch.write("n4-l1.tsv.gz", test::gzipped("1\t1\t1\n"));
  EXPECT_THAT(refusal(), HasSubstr("no layer 3 between n4-l2.tsv and n4-l4.mtx"));
  EXPECT_EQ(to_string(load({.layers = 2}).inputs().at(0)), "x: f32[batch, 4]");
}

TEST_F(LayerFolder, AGapInTheNumbersIsAWarning) {
  mtx("l1.mtx", "1 1 1\n1 1 2\n");
  mtx("l3.mtx", "1 1 1\n1 1 3\n");
  EXPECT_THAT(call(load(), {1}), ElementsAreArray({6}));
  EXPECT_THAT(warnings, ElementsAreArray({HasSubstr("no layer 2 between l1.mtx and l3.mtx")}));
}

TEST_F(LayerFolder, AWarningThatNobodyHearsGoesToStandardError) {
  mtx("l1.mtx", "1 1 0\n");
  mtx("l3.mtx", "1 1 0\n");
  testing::internal::CaptureStderr();
  load_model(scratch.path(), {.device = "cpu"});
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("no layer 2"));
}

TEST_F(LayerFolder, RefusesAnOrderThatIsNotKnown) {
  EXPECT_THAT(refusal(), HasSubstr("found none"));
  mtx("weights.mtx", "1 1 0\n");
  EXPECT_EQ(load().weights().size(), 1);
  mtx("l1.mtx", "1 1 0\n");
  EXPECT_THAT(refusal(), HasSubstr("weights.mtx: the name has no number"));
  std::filesystem::rename(scratch / "weights.mtx", scratch / "l01.mtx");
  EXPECT_THAT(refusal(), HasSubstr("l01.mtx and l1.mtx both end in the number 1"));
}

TEST_F(LayerFolder, RefusesLayersThatDoNotChain) {
  mtx("l1.mtx", "2 3 0\n");
  scratch.write("l2.tsv", "4\t1\t1\n");
  EXPECT_THAT(refusal(),
              HasSubstr("l2.tsv: the layer has 4 rows, but the one before it, l1.mtx, has 3"));
}

TEST_F(LayerFolder, ReportsTheFirstBadLayerAndReadsNoneBeyondThoseTaken) {
  mtx("l1.mtx", "1 1 0\n");
  for (int layer = 2; layer < 10; ++layer) mtx("l" + std::to_string(layer) + ".mtx", "1 1 1\n1\n");
  EXPECT_THAT(refusal(), HasSubstr("l2.mtx:3: expected a row, a column and a value"));
  EXPECT_EQ(load({.layers = 1}).weights().size(), 1);
}

TEST_F(LayerFolder, RefusesImpossibleOptions) {
  mtx("l1.mtx", "1 1 0\n");
  EXPECT_THAT(refusal({.layers = 2}), HasSubstr("cannot take 2 layers; expected from 1 to 1"));
  EXPECT_THAT(refusal({.layers = 0}), HasSubstr("cannot take 0 layers"));
  EXPECT_THAT(refusal({.bias = std::numeric_limits<float>::quiet_NaN()}), HasSubstr("finite bias"));
  EXPECT_THAT(refusal({.cap = -1}), HasSubstr("a cap of 0 or more, found -1"));
  EXPECT_THROW(load_model(scratch.path(), {.device = "cuda:99"}), DeviceError);
}

TEST(Model, ListsItsPortsDimensionsAndUncommittedWeights) {
  const Model model = load_model("random:64x2", {.device = "cpu"});
  EXPECT_EQ(to_string(model.inputs().at(0)), "x: f32[batch, 64]");
  EXPECT_THAT(model.dynamic_dimensions(), ElementsAreArray({"batch"}));
  EXPECT_EQ(model.output_shapes(model.generate_inputs({{"batch", 5}})).at("y"), (Shape{5, 64}));
  EXPECT_EQ(model.weights().size(), 2);
  EXPECT_FALSE(std::get<SparseTensor>(model.weights().at("layers.1")).values().committed());
}

TEST(Model, NamesTheInputThatDoesNotFit) {
  const Model model = load_model("random:64x1", {.device = "cpu"});
  const auto refusal = [&](const NamedTensors& inputs) { return thrown([&] { model(inputs); }); };
  EXPECT_EQ(refusal({{"x", zeros({2, 63})}}),
            "model: expected the input x: f32[batch, 64], found f32[2, 63]");
  EXPECT_THAT(refusal({{"x", zeros({2, 64}, DType::f64)}}), HasSubstr("found f64[2, 64]"));
  EXPECT_THAT(refusal({{"x", zeros({64})}}), HasSubstr("found f32[64]"));
  EXPECT_THAT(refusal({{"z", zeros({2, 64})}}),
              AllOfArray({HasSubstr("\"z\""), HasSubstr("x: f32")}));
  EXPECT_THAT(refusal({}), HasSubstr("is missing"));
  EXPECT_THAT(thrown([&] { model.warm({}); }), HasSubstr("\"batch\" has no length"));
  EXPECT_THAT(thrown([&] { model.warm({{"rows", 1}}); }), HasSubstr("dimension \"rows\""));
}

TEST(Model, RunsOnItsDeviceOrWhereItsInputsLie) {
  const Model model = load_model("random:64x3");
  const Tensor x = model.generate_inputs({{"batch", 3}}).at("x").to("reference");
  const Tensor expected = model({{"x", x}}).at("y");
  const Tensor found = model.to("cpu")({{"x", x}}).at("y");
  EXPECT_EQ(to_string(expected.placement()), "reference");
  EXPECT_EQ(to_string(found.placement()), "cpu");
  EXPECT_EQ(digest({found}), digest({expected}));
  EXPECT_EQ(model.to("cpu")(model.generate_inputs({{"batch", 0}})).at("y").shape(), (Shape{0, 64}));
}

TEST(Model, BecomesPartOfAnEnclosingProgram) {
  const Model model = load_model("random:64x3", {.device = "cpu"});
  const NamedTensors inputs = model.generate_inputs({{"batch", 3}});
  const auto doubled = jit([&](const NamedTensors& traced) { return model(traced).at("y") * 2; });
  const NamedTensors placed{{"x", inputs.at("x").to("reference")}};
  EXPECT_EQ(digest({doubled(placed)}), digest({model(inputs).at("y") * 2}));
  EXPECT_TRUE(check({.devices = {"cpu"}}, model, inputs).ok());
}

TEST(Model, PlansAllItsLayersAsOneStep) {
  const Model model = load_model("radixnet:256x12", {.device = "cpu"});
  EXPECT_EQ(model.plan(model.generate_inputs({{"batch", 64}})).steps, 1);
}

TEST(Model, ServesManyThreadsAndShapesAtOnce) {
  const Model model = load_model("random:64x4", {.device = "cpu"});
  model.warm({{"batch", 1}});
  const auto run = [](const Model& placed, int thread) {
    return digest({placed(placed.generate_inputs({{"batch", 1 + thread / 2}}, thread)).at("y")});
  };
  std::vector<std::string> digests(6);
  {
    std::vector<std::jthread> threads(digests.size());
    for (int thread = 0; thread < std::ssize(threads); ++thread) {
      threads[thread] = std::jthread([&, thread] { digests[thread] = run(model, thread); });
    }
  }
  for (int thread = 0; thread < std::ssize(digests); ++thread) {
    EXPECT_EQ(digests[thread], run(model.to("reference"), thread));
  }
}

}  // namespace
}  // namespace topos::io
