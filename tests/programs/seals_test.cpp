// Checkpoints and program files notice a changed byte, and checkpoints a tree of another meaning.

#include <gmock/gmock.h>

#include "tests/io/files.hpp"
#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/export.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::StartsWith;

class Seal : public testing::Test {
 protected:
  template <class Saved, class Like>
  std::string refusal(const Saved& saved, const Like& like) const {
    io::save_checkpoint(file, saved);
    return thrown([&] { io::load_checkpoint(file, like); });
  }

  template <class Load>
  void expect_every_change_refused(const std::string& name, Load load) const {
    const std::string whole = scratch.read(name);
    load(scratch / name);
    for (std::size_t at = 0; at < whole.size(); ++at) {
      // The last makes a tab of a space, which JSON takes alike.
      for (const int bits : {0x01, 0x08, 0x80, ' ' ^ '\t'}) {
        std::string changed = whole;
        changed[at] = static_cast<char>(changed[at] ^ bits);
        std::filesystem::remove(scratch / name);
        const std::string path = scratch.write(name, changed);
        ASSERT_THAT(thrown([&] { load(path); }), StartsWith(path + ": ")) << at << " ^ " << bits;
      }
    }
  }

  static PadicTensor numbers(const PadicRing& ring) {
    return padic(tensor<int>({7, 11}, {2}), ring);
  }
  static Section section(const Cover& cover) { return restrict(ones(cover.domain()), cover); }

  static constexpr const char* kLoads = "nothing was thrown";
  Scratch scratch;
  std::string file = scratch / "a.safetensors";
};

TEST_F(Seal, ACheckpointWithAnyByteChangedIsRefused) {
  const std::tuple tree{numbers({5, 3}), tensor<float>({1, 2}, {2}), scalar(true)};
  io::save_checkpoint(file, tree);
  expect_every_change_refused("a.safetensors",
                              [&](const std::string& path) { io::load_checkpoint(path, tree); });
}

TEST_F(Seal, ADamagedCheckpointIsRefusedAsPlainTensorsToo) {
  io::save_checkpoint(file, tensor<float>({1, 7}, {2}));
  EXPECT_THAT(doubles(io::load_tensor(file)), ElementsAreArray({1, 7}));
  std::string bytes = scratch.read("a.safetensors");
  ++bytes.back();
  const std::string damaged = scratch.write("b.safetensors", bytes);
  EXPECT_THAT(thrown([&] { io::load_tensors(damaged); }), HasSubstr("its checksum is wrong"));
}

TEST_F(Seal, AProgramFileWithAnyByteChangedIsRefused) {
  io::save_model(scratch / "a.topos", io::trace_model([](Tensor x) { return x * 3; }, ones({2})));
  expect_every_change_refused("a.topos", [](const std::string& path) { io::load_model(path); });
}

TEST_F(Seal, AnotherRingIsRefused) {
  using Named = std::map<std::string, PadicTensor>;
  const Named saved{{"w", numbers({5, 3})}};
  EXPECT_EQ(refusal(saved, saved), kLoads);
  EXPECT_EQ(refusal(saved, Named{{"w", numbers({7, 3})}}),
            file + R"(: "w" was saved as "numbers of Z/5^3"; expected "numbers of Z/7^3")");
  EXPECT_THAT(refusal(numbers({5, 3}), numbers({5, 4})), HasSubstr("the tree was saved as"));
  EXPECT_THAT(refusal(numbers({5, 3}), ball(numbers({5, 3}), 1)), HasSubstr("no tensor"));

  const io::NamedTensors bare{{"limbs", numbers({5, 3}).limbs()}};
  EXPECT_THAT(refusal(bare, numbers({5, 3})), HasSubstr("saved as \"plain numbers\""));
  EXPECT_THAT(refusal(numbers({5, 3}), bare), HasSubstr("expected \"plain numbers\""));
}

TEST_F(Seal, ACoverIsKnownByItsPieces) {
  const Section saved = section(Cover({4}, {{0, 1}, {2, 3}}));
  EXPECT_EQ(refusal(saved, section(Cover::tiles({4}, {2}, {0}))), kLoads);
  for (const Cover& other : {Cover({4}, {{0, 2}, {1, 3}}), Cover({4}, {{0}, {1, 2, 3}}),
                             Cover({2, 2}, {{0, 1}, {2, 3}})}) {
    EXPECT_THAT(refusal(saved, section(other)), HasSubstr("a section over 2 pieces of [4]"));
  }
}

TEST_F(Seal, BlocksThatWouldChangeTheMatrixAreRefused) {
  const SparseTensor plain = csr<float>({0, 1, 1, 1, 1}, {3}, {5}, {4, 4});
  const SparseTensor blocks = to_block_csr(plain, {2, 2});
  EXPECT_THAT(refusal(blocks, to_block_csr(plain, {4, 4})),
              HasSubstr(R"(saved in "blocks of 2 x 2"; expected "blocks of 4 x 4")"));
  EXPECT_THAT(refusal(plain, blocks), HasSubstr("saved in \"plain CSR\""));
  EXPECT_EQ(refusal(blocks, blocks), kLoads);
  EXPECT_EQ(refusal(blocks, plain), kLoads);
  EXPECT_EQ(refusal(to_csr(blocks), blocks), kLoads);
}

TEST_F(Seal, AnotherOptimisersStateIsRefused) {
  const Tensor w = ones({2});
  EXPECT_THAT(refusal(nn::Sgd::init(w), nn::Adam::init(w)), HasSubstr("no tensor \"mean\""));
  EXPECT_THAT(refusal(nn::Adam::init(w), nn::Sgd::init(w)), HasSubstr("no tensor \"velocity\""));
}

TEST_F(Seal, NarrowFloatsAreWidenedAndNothingIsNarrowed) {
  for (const DType narrow : {DType::f16, DType::bf16}) {
    const Tensor values = cast(tensor<float>({-1.5, 0x1p-24F}, {2}), narrow);
    io::save_checkpoint(file, std::pair{values, csr({0, 2}, {0, 1}, values, {1, 2})});
    const auto [dense, sparse] =
        io::load_checkpoint(file, std::pair{ones({2}), csr<float>({0, 0}, {}, {}, {1, 2})});
    EXPECT_THAT(dense.to_vector<float>(), ElementsAre(-1.5, 0x1p-24F));
    EXPECT_THAT(sparse.values().to_vector<float>(), ElementsAre(-1.5, 0x1p-24F));
    EXPECT_THAT(refusal(ones({2}), values), HasSubstr("is f32[2]; expected"));
  }
}

using SealOnDevice = DeviceTest;

TEST_P(SealOnDevice, IsTheHostsByteForByte) {
  const Scratch scratch;
  const auto bytes_on = [&](DeviceId place) {
    const Tensor x = tensor<float>({0, 2, 3}, {3});
    const Section section = restrict(x, Cover::tiles({3}, {2}, {1}));
    io::save_checkpoint(scratch / "a", std::pair{x.to(place) / x, section.to(place)});
    return scratch.read("a");
  };
  EXPECT_EQ(bytes_on(device()), bytes_on("reference"));
}

TOPOS_ON_SETUPS(SealOnDevice, planned_setups());

}  // namespace
}  // namespace topos::test
