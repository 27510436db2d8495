// What the host works out does not depend on the caller's rounding or flushing.

#include <cfenv>
#include <functional>
#include <sstream>

#include <gmock/gmock.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "tests/io/files.hpp"
#include "topos/export.hpp"
#include "topos/io.hpp"
#include "topos/nn.hpp"
#include "topos/optimizers.hpp"
#include "topos/random.hpp"

namespace topos::io {
namespace {

/// Expects `work` to give one text in every mode, and to leave the mode as it was.
void expect_same_in_every_mode(const std::function<std::string()>& work) {
  const std::string expected = work();
  for (const int rounding : {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
    std::fenv_t outer;
    std::fegetenv(&outer);
    std::fesetround(rounding);
#if defined(__x86_64__)
    constexpr unsigned kFlushInputsAndResults = 0x8040;
    _mm_setcsr(_mm_getcsr() | kFlushInputsAndResults);
#endif
    const std::string found = work();
    const int kept = std::fegetround();
    std::fesetenv(&outer);
    EXPECT_EQ(found, expected) << "rounding " << rounding;
    EXPECT_EQ(kept, rounding);
  }
}

std::string digest_of_weights(const Model& model) {
  std::vector<Tensor> values{scalar(model.network()->bias)};
  for (const SparseTensor& layer : model.network()->layers) values.push_back(layer.values());
  return digest(values);
}

TEST(CallersFloatMode, ChangesNothingThatIsRead) {
  const test::Scratch scratch;
  const std::string text = "1 1 0.1\n1 1 1e-9\n1 2 0.7\n2 1 1e-40\n2 1 1e-41\n2 2 -3.3\n";
  for (const char* name : {"l1.tsv", "l2.tsv", "l3.tsv"}) scratch.write(name, text);
  save_tensor(scratch / "l4.npy", tensor<double>({0.1, 0.7, 1e-40, -3.3}, {2, 2}));
  expect_same_in_every_mode([&] {
    return digest({load_tensor(scratch / "l1.tsv"),
                   load_sparse(scratch / "l1.tsv", {.dtype = DType::f64}).values()});
  });
  expect_same_in_every_mode([&] { return digest_of_weights(load_model(scratch.path())); });
}

TEST(CallersFloatMode, ChangesNothingThatIsGenerated) {
  for (const char* name : {"random:64x3", "radixnet:256x2"}) {
    expect_same_in_every_mode([&] {
      const Model model = load_model(name);
      return digest_of_weights(model) + digest({model.generate_inputs({{"batch", 600}}).at("x")});
    });
  }
}

TEST(CallersFloatMode, ChangesNoConstantOfALayerOrAnInitialiser) {
  expect_same_in_every_mode([] {
    const Tensor key = random::key(1).to("reference");
    const Tensor x = nn::he_normal(key, {3, 3}, 3, DType::f64);
    return digest({x, nn::glorot_uniform(key, {3, 4}, {3, 4}, DType::f64), nn::dropout(key, x, 0.1),
                   nn::attention(x, x, x), nn::cross_entropy(x, iota(3), 0.1)});
  });
}

TEST(CallersFloatMode, ChangesNoScalar) {
  expect_same_in_every_mode([] {
    const volatile float tiny = -1e-40F;
    const Tensor one = scalar(1.0F).to("reference");
    EXPECT_EQ(digest({one * tiny, one * -0.0F}), digest({scalar(-1e-40F), scalar(-0.0F)}));
    return digest({one * 0.1, one * 16'777'217});
  });
}

TEST(CallersFloatMode, ChangesNothingThatIsWritten) {
  const test::Scratch scratch;
  const Tensor x = tensor<float>({0.1F, 1e-40F}, {2});
  expect_same_in_every_mode([&] {
    const NamedTensors inputs{{"x", x}};
    const Model model =
        trace_model([&](const auto& given) { return given.at("x") * 1e-40 + x * 0.1; }, inputs);
    save_model(scratch / "a.topos", model);
    std::ostringstream text;
    text << x << cast(x, DType::bf16) << to_stablehlo(load_model(scratch / "a.topos"), inputs);
    return text.str() + scratch.read("a.topos");
  });
}

}  // namespace
}  // namespace topos::io
