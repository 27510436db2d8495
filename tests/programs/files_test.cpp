// What a .topos file keeps.

#include "tests/io/files.hpp"

#include <gmock/gmock.h>

#include "core/ops/elementwise.hpp"
#include "core/runtime/catalog.hpp"
#include "io/programs/operations.hpp"
#include "tests/programs/samples.hpp"
#include "tests/support/data.hpp"
#include "topos/conformance.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

class ProgramFiles : public testing::Test {
 protected:
  io::Model reloaded(const io::Model& model, const io::SaveOptions& options = {}) const {
    io::save_model(path, model, options);
    return io::load_model(path);
  }

  static std::vector<std::string> texts_of(const std::vector<io::Port>& ports) {
    std::vector<std::string> texts(ports.size());
    std::ranges::transform(ports, texts.begin(),
                           [](const io::Port& port) { return to_string(port); });
    return texts;
  }

  /// The sample's results, then its gradient, which follows its rules.
  template <class Function>
  static std::string behaviour_of(const Function& function) {
    const io::NamedTensors inputs = version1_inputs();
    const auto total = [&](const Tensor& x) {
      io::NamedTensors results =
          function(io::NamedTensors{{"x", x}, {"picks", inputs.at("picks")}});
      results.erase("integers");
      Tensor all = scalar(0.0F);
      for (const auto& [name, result] : results) all = all + sum(result);
      return all;
    };
    const Tensor gradient = jit(grad(total))(inputs.at("x"));
    EXPECT_TRUE(all(gradient == gradient).item<bool>());
    return digest_of(jit(function)(inputs)) + digest({gradient});
  }

  Scratch scratch;
  std::string path = scratch / "program.topos";
};

TEST_F(ProgramFiles, EveryPrimitiveHasAPlaceInFilesOrIsGoneBeforeSaving) {
  // Calls are inlined, reports are dropped, a map resolves its own readers, and only plans stride.
  const std::set<std::string_view> resolved{"call",  "add_to_total", "emit",  "unfailed",
                                            "lanes", "lane_index",   "place", "strided"};
  std::set<std::string_view> names;
  for (const detail::Primitive* primitive : detail::all_primitives()) {
    EXPECT_TRUE(names.insert(primitive->name).second) << "two are named " << primitive->name;
    const std::span held = io::file_operations();
    EXPECT_NE(std::ranges::count(held, primitive, &io::Operation::primitive) > 0,
              resolved.contains(primitive->name))
        << primitive->name << " needs fields in io/programs/schema.hpp";
  }
  constexpr std::size_t kDefinedInSources =
#include "primitives_defined.inc"
      ;
  EXPECT_EQ(names.size(), kDefinedInSources + detail::elementwise_rows().size())
      << "a primitive is not in core/runtime/catalog.cpp";
}

TEST_F(ProgramFiles, AFunctionKeepsItsBitsAndItsDerivatives) {
  const auto function = [](const io::NamedTensors& inputs) {
    io::NamedTensors results = version1_function(inputs);
    results.emplace("slopes",
                    grad([](const Tensor& x) { return sum(log(x * x)); })(inputs.at("x")));
    results.emplace("normal", exp(nn::LayerNorm::make(inputs.at("x").shape()[-1])(inputs.at("x"))));
    results.emplace("spread", variance(inputs.at("x")));
    return results;
  };
  const io::Model model = reloaded(io::trace_model(function, version1_inputs()));
  EXPECT_EQ(behaviour_of(model), behaviour_of(function));
  for (const io::Operation& operation : io::file_operations()) {
    EXPECT_THAT(scratch.read("program.topos"),
                HasSubstr("\"operation\":\"" + std::string(operation.name) + '"'));
  }
}

TEST_F(ProgramFiles, AFileOfVersion1StillOpens) {
  const std::vector<unsigned char> bytes{
#include "version1.inc"
  };
  const io::Model model = io::load_model(scratch.write("old.topos", {bytes.begin(), bytes.end()}));
  EXPECT_EQ(ProgramFile(scratch.read("old.topos")).version, 1U);
  EXPECT_EQ(digest_of(model.generate_inputs({})), digest_of(version1_inputs()));
  const std::string behaviour = behaviour_of(model);
  EXPECT_EQ(behaviour, "c3a825e05429b26b6b2fdf7ee3ef585728f7e0279af0c13a3cf11dcf9ac9abd2");
  EXPECT_THAT(behaviour, testing::StartsWith(digest_of(jit(version1_function)(version1_inputs()))));
// A gradient's last bits follow the order of tracing, and the file has GCC's order on x86-64.
#if defined(__x86_64__) && !defined(__clang__)
  EXPECT_EQ(behaviour, behaviour_of(version1_function));
#endif
}

TEST_F(ProgramFiles, RandomProgramsKeepTheirDigestsAndSettleToOneFile) {
  const auto outcome = [](const io::Model& model) {
    try {
      return digest_of(model.to("cpu")(model.generate_inputs({})));
    } catch (const RequireError& error) {
      return std::string(error.what());
    }
  };
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    const io::Model model = io::random_model(seed);
    const io::Model loaded = reloaded(model, {.keeps_inputs = true});
    EXPECT_EQ(outcome(loaded), outcome(model)) << seed;
    const std::size_t size = scratch.read("program.topos").size();
    reloaded(loaded, {.keeps_inputs = true});
    EXPECT_LE(scratch.read("program.topos").size(), size + 64) << seed;
  }
}

struct Affine {
  SparseTensor weight;
  Tensor bias;
  TOPOS_FIELDS(weight, bias)
};

TEST_F(ProgramFiles, NamesComeFromTheTrees) {
  const Affine layer{csr<float>({0, 1, 2}, {1, 0}, {2, 3}, {2, 2}), ones({2})};
  const auto apply = [](const Affine& a, const Tensor& x) { return matmul(x, a.weight) + a.bias; };
  const io::Model model = reloaded(io::trace_model(apply, layer, ones({1, 2})));
  EXPECT_THAT(texts_of(model.inputs()),
              ElementsAreArray({"0.weight.values: f32[2]", "0.bias: f32[2]", "1: f32[1, 2]"}));
  const io::NamedTensors results = model({{"0.weight.values", tensor<float>({5, 7}, {2})},
                                          {"0.bias", zeros({2})},
                                          {"1", tensor<float>({1, 10}, {1, 2})}});
  EXPECT_THAT(results.at("y").to_vector<float>(), ElementsAreArray({70, 5}));

  const io::Model alone = reloaded(
      io::trace_model([&](const Tensor& x) { return Affine{layer.weight, x}; }, ones({3})));
  EXPECT_THAT(texts_of(alone.inputs()), ElementsAreArray({"x: f32[3]"}));
  EXPECT_THAT(texts_of(alone.outputs()),
              ElementsAreArray({"weight.values: f32[2]", "bias: f32[3]"}));
}

TEST_F(ProgramFiles, AFileNamesNoSingleDeviceAndNoProbe) {
  const Tensor weights = tensor<float>({2, 3}, {2}).to("cpu");
  const Total total;
  const auto function = [&](const Tensor& x) {
    total.add(1);
    return x * weights + ones({2}).to("cpu");
  };
  std::optional<io::Model> model;
  total.collect(scalar(0.0F), [&] {
    model = reloaded(io::trace_model(function, ones({2})));
    return scalar(0);
  });
  const Tensor y = model->to("reference")({{"x", ones({2})}}).at("y");
  EXPECT_EQ(y.placement(), Placement("reference"));
  EXPECT_THAT(y.to_vector<float>(), ElementsAreArray({3, 4}));
}

TEST_F(ProgramFiles, AProgramOnSeveralDevicesIsSavedAsOneForAny) {
  const DeviceSet devices{"cpu:0", "cpu:1"};
  const Tensor weights = tensor<float>({1, 2, 3, 4}, {2, 2}).to(Placement::split(devices, 1));
  const auto function = [&](const Tensor& x) {
    return matmul(x.to(Placement::replicated(devices)), weights);
  };
  const Tensor x = tensor<float>({1, 0, 1, 10}, {2, 2}).to(Placement::split(devices, 0));
  const io::Model model = reloaded(io::trace_model(function, x), {.keeps_inputs = true});
  const Tensor y = model.to("reference")(model.generate_inputs({})).at("y");
  EXPECT_THAT(y.to_vector<float>(), ElementsAreArray({1, 2, 31, 42}));
}

TEST_F(ProgramFiles, ViewsAndBlockedTensorsKeepTheirElements) {
  const Tensor whole = tensor<float>({1, 2, 3, 4, 5, 6}, {2, 3}).to("cpu");
  const Tensor view = flip(transpose(whole), 0);
  const Tensor tiled = blocked(whole, {2, 2});
  ASSERT_EQ(view.representation().layout(), Layout::strided);
  const auto function = [&](const Tensor& x) { return view * 10 + transpose(tiled) + x; };
  const Tensor repeated = broadcast_to(slice(slice(whole, 0, 0, 1), 1, 1, 3), {3, 2});
  const io::Model model = reloaded(io::trace_model(function, repeated), {.keeps_inputs = true});
  EXPECT_THAT(model(model.generate_inputs({})).at("y").to_vector<float>(),
              ElementsAreArray({33, 67, 24, 58, 15, 49}));

  // A view of a symbolic tensor has a form to trace, and no elements to keep.
  EXPECT_FALSE(io::keeps_inputs(io::trace_model(function, transpose(symbolic({2, 3})))));
}

TEST_F(ProgramFiles, BlockCsrStaysInBlocks) {
  const SparseTensor matrix =
      block_csr({{0, 1, 2}, {1, 0}, tensor<float>({1, 2, 3, 4, 5, 6, 7, 8}, {2, 2, 2})}, {4, 4});
  const Tensor x = tensor<float>({1, 10, 100, 1000}, {4, 1});
  const io::Model model =
      reloaded(io::trace_model([&](const Tensor& in) { return matmul(matrix, in); }, x));
  EXPECT_THAT(model.plan({{"x", x}}).text, HasSubstr("csr[4, 4; 8 in 2 x 2]"));
  EXPECT_THAT(model({{"x", x}}).at("y").to_vector<float>(), ElementsAreArray({2100, 4300, 65, 87}));
}

TEST_F(ProgramFiles, ABallIsKnownToNoMoreDigitsThanItsRingHasOrItsCallerSays) {
  const PadicTensor like = ball(padic(iota(3), PadicRing(5, 3)), 1);
  const io::Model model = reloaded(io::trace_model([](const PadicTensor& x) { return x; }, like));
  const io::NamedTensors given = model(
      {{"limbs", full({3, 1}, -4, DType::i64)}, {"precision", tensor<int>({-5, 2, 1000}, {3})}});
  EXPECT_THAT(doubles(given.at("limbs")), ElementsAre(0, 25 - 4, 125 - 4));
  EXPECT_THAT(doubles(given.at("precision")), ElementsAreArray({0, 2, 3}));
}

TEST_F(ProgramFiles, APadicProgramTakesAndGivesLimbs) {
  const PadicRing ring(7, 50);
  const auto row = [&](std::int64_t a, std::int64_t b) {
    return padic(tensor<std::int64_t>({a, b}, {2}), ring);
  };
  const PadicTensor weights = row(3, -1);
  const auto function = [&](const PadicTensor& x) { return matmul(x, inverse(weights)); };
  const io::Model model = reloaded(io::trace_model(function, row(0, 0)));
  EXPECT_THAT(texts_of(model.inputs()),
              ElementsAreArray({"limbs: i64[2, " + std::to_string(ring.limbs()) + "]"}));
  const Tensor limbs = model({{"limbs", row(6, 5).limbs()}}).at("limbs");
  EXPECT_EQ(padic_from_limbs(limbs, ring).item(), PadicScalar(6 / 3 - 5, ring));

  // Limbs out of range stand for the number that carrying them gives.
  const Tensor raw =
      where(iota(ring.limbs()) == 0, tensor<std::int64_t>({-3, 1LL << 61}, {2, 1}), 0);
  EXPECT_EQ(model({{"limbs", raw}}).at("limbs").to_bytes(),
            padic(scalar<std::int64_t>(-1 - (1LL << 61)), ring).limbs().to_bytes());
}

TEST_F(ProgramFiles, AGluedSectionKeepsItsCheck) {
  const Cover cover({3}, {{0, 1}, {1, 2}});
  const io::Model model = reloaded(io::trace_model(
      [&](const Tensor& pieces) { return glue(Section(cover, pieces)); }, symbolic({2, 2})));
  const auto glued = [&](float overlap) {
    return model({{"x", tensor<float>({1, 2, overlap, 3}, {2, 2})}}).at("y").to_vector<float>();
  };
  EXPECT_THAT(glued(2), ElementsAreArray({1, 2, 3}));
  EXPECT_THAT(thrown<RequireError>([&] { glued(7); }), HasSubstr("glue"));
}

TEST_F(ProgramFiles, ASparseNetworkKeepsItsDynamicBatchAndItsGenerator) {
  const io::Model original = io::load_model("radixnet:64x3");
  const io::Model model = reloaded(original, {original.generate_inputs({{"batch", 5}})});
  EXPECT_EQ(model.default_lengths(), (io::Lengths{{"batch", 5}}));
  EXPECT_EQ(digest_of(model(model.generate_inputs({{"batch", 9}}))),
            digest_of(original(original.generate_inputs({{"batch", 9}}))));
  const io::Model shorter = io::load_model(path, {.layers = 2, .cap = 1});
  EXPECT_EQ(shorter.network()->layers.size(), 2U);
  EXPECT_EQ(shorter.network()->bias, original.network()->bias);
  EXPECT_EQ(shorter.network()->cap, 1);
}

TEST_F(ProgramFiles, ASaveThatFailsLeavesTheOldFile) {
  reloaded(io::trace_model([](const Tensor& x) { return -x; }, ones({2})));
  const std::string old = scratch.read("program.topos");
  const io::Model unnameable = io::trace_model([](const io::NamedTensors& x) { return x; },
                                               io::NamedTensors{{"\xff", ones({1})}});
  EXPECT_EQ(thrown([&] { reloaded(unnameable); }),
            path + ": a name or a message is not valid UTF-8");
  EXPECT_THAT(thrown([&] { io::save_model(scratch / "a.npy", unnameable); }),
              HasSubstr("expected the extension .topos"));
  EXPECT_EQ(scratch.read("program.topos"), old);
  EXPECT_THAT(scratch.names(), ElementsAreArray({"program.topos"}));
}

}  // namespace
}  // namespace topos::test
