#include "topos/sections.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "tests/support/devices.hpp"
#include "topos/topos.hpp"

namespace topos::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

Cover three_pieces() { return {{5}, {{0, 1, 2}, {3, 2}, {4, 3, 0}}}; }

using SectionsOnDevices = DeviceTest;

TEST_P(SectionsOnDevices, GlueOfRestrictIsTheIdentity) {
  const Cover cover = Cover::tiles({13, 9}, {5, 4}, {2, 1});
  const Tensor keys = random::bits(random::key(1).to("cpu"), {13, 9, 2});
  const Tensor image = bitcast(keys, DType::f64).to(device());
  const Section section = restrict(image, cover);
  EXPECT_EQ(section.representation().id(), "cover_indexed_section:" + to_string(device()));
  EXPECT_EQ(glue(section).to_bytes(), image.to_bytes());
}

TEST_P(SectionsOnDevices, ADisagreementIsFoundInsideATraceToo) {
  const Cover cover = three_pieces();
  const Section section =
      Section(cover, {tensor<float>({1, 2, kNotANumber}, {3}).to("cpu"),
                      tensor<float>({0, -kNotANumber}, {2}), tensor<float>({5, -0.0F, 9}, {3})})
          .to(device());
  EXPECT_FALSE(compatible(section));
  EXPECT_EQ(compatible(section).disagreement, (Disagreement{1, 2, 3}));
  EXPECT_EQ(thrown<RequireError>([&] { glue(section); }),
            "glue: piece 2 differs from piece 1 at index 3");
  EXPECT_THAT(thrown<RequireError>(
                  [&] { jit([](const Section& s) { return glue(s); })(section).to_bytes(); }),
              HasSubstr("differ at index 3"));
}

TOPOS_ON_SETUPS(SectionsOnDevices, all_setups());

TEST(Sections, RandomCoversRestrictAndGlue) {
  std::mt19937 random(5);
  for (int round = 0; round < 20; ++round) {
    std::vector<std::int64_t> values(random() % 30);
    std::ranges::generate(values, std::ref(random));
    std::vector<std::vector<std::int64_t>> lists(1 + random() % 5);
    for (std::int64_t index = 0; index < std::ssize(values); ++index) {
      for (auto copies = 1 + random() % 3; copies > 0; --copies)
        lists[random() % lists.size()].push_back(index);
    }
    for (std::vector<std::int64_t>& list : lists) std::ranges::shuffle(list, random);
    const Cover cover({std::ssize(values)}, lists);
    const Section section = restrict(tensor(values, cover.domain()).to("cpu"), cover);
    std::vector<Tensor> pieces;
    for (std::vector<std::int64_t>& list : lists) {
      pieces.push_back(section.piece(std::ssize(pieces)));
      for (std::int64_t& index : list) index = values[index];
      EXPECT_EQ(pieces.back().to_vector<std::int64_t>(), list);
    }
    EXPECT_EQ(glue(Section(cover, pieces)).to_vector<std::int64_t>(), values);
  }
}

TEST(Sections, TheLastTileIsMovedBackToEndWithTheDomain) {
  const Cover cover = Cover::tiles({2, 6}, {8, 3}, {0, 1});
  EXPECT_EQ(cover.pieces(), 3);
  EXPECT_EQ(cover.indices(1).shape(), Shape({2, 3}));
  EXPECT_THAT(cover.indices(1).to_vector<std::int64_t>(), ElementsAreArray({2, 3, 4, 8, 9, 10}));
  EXPECT_THAT(cover.indices(2).to_vector<std::int64_t>(), ElementsAreArray({3, 4, 5, 9, 10, 11}));
}

TEST(Sections, AGapAndADisagreementNameThePieceAndTheIndex) {
  const Tensor x = ones({2, 3}).to("cpu");
  const auto refusal = [&](const Cover& cover) {
    return thrown([&] { glue(restrict(x, cover)); });
  };
  EXPECT_EQ(refusal(Cover({2, 3}, {{0, 1, 5}, {2, 3}})),
            "glue: no piece holds index 4 (at [1, 1]); the gap borders "
            "on piece 1, which holds index 3 (at [1, 0])");
  EXPECT_THAT(refusal(Cover({2, 3}, {})), HasSubstr("or any other"));

  const Cover tiles = Cover::tiles({2, 3}, {2, 2}, {1, 1});
  const Tensor stacked = tensor<int>({0, 1, 3, 4, 1, 2, 7, 5}, {2, 2, 2}).to("cpu");
  EXPECT_EQ(thrown<RequireError>([&] { glue(Section(tiles, stacked)); }),
            "glue: piece 1 differs from piece 0 at index 4 (at [1, 1])");
}

TEST(Sections, DerivativesCountEachIndexOnce) {
  const Cover cover = Cover::tiles({4}, {3}, {2});
  const auto squares = [&](const Tensor& x) {
    const Tensor tiles = restrict(x, cover).stacked();
    return sum(glue(Section(cover, tiles * tiles)));
  };
  EXPECT_THAT(grad(squares)(tensor<float>({1, 2, 3, 4}, {4}).to("cpu")).to_vector<float>(),
              ElementsAreArray({2, 4, 6, 8}));
}

TEST(Sections, BadInputNamesItsCause) {
  const Cover cover = three_pieces();
  const Tensor three = ones({3}).to("cpu");
  const Section section = restrict(ones({5}).to("cpu"), cover);
  EXPECT_THAT(thrown([] { Cover({5}, {{0}, {}, {5}}); }), HasSubstr("piece 2 has the index 5"));
  EXPECT_THAT(thrown([] { Cover::tiles({5}, {2}, {2}); }),
              HasSubstr("the tile is [2] and the overlap [2]"));
  EXPECT_THAT(thrown([&] { restrict(three, cover); }), HasSubstr("starts with the domain, [5]"));
  EXPECT_THAT(thrown([&] { Section(cover, {three, three, three}); }),
              HasSubstr("piece 1 is f32[3]"));
  EXPECT_THAT(thrown([&] { Section(cover, {three, ones({2, 4}), three}); }),
              HasSubstr("differ in form"));
  EXPECT_THAT(thrown([&] { section.stacked(); }), HasSubstr("piece 0 is [3] but the next is [2]"));
  EXPECT_THAT(thrown([&] { section.piece(3); }), HasSubstr("no piece 3"));
}

}  // namespace
}  // namespace topos::test
