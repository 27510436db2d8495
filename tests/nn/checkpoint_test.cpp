#include "topos/checkpoint.hpp"

#include <gmock/gmock.h>

#include "tests/io/files.hpp"
#include "tests/support/data.hpp"
#include "topos/io.hpp"
#include "topos/nn.hpp"

namespace topos::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::Key;

struct Saved {
  std::vector<nn::SparseLinear> layers;
  std::map<std::string, Tensor> extras;
  TOPOS_FIELDS(layers, extras)
};

Saved sample_tree() {
  return {{{csr<float>({0, 2, 3}, {2, 0, 1}, {1, 2, 3}, {2, 3}), ones({3})}},
          {{"step", scalar(4)}}};
}

TEST(Checkpoint, NamesLeavesByTheirPathsAndRestoresThem) {
  const Scratch scratch;
  const std::string file = scratch / "a.safetensors";
  io::save_checkpoint(file, sample_tree());
  EXPECT_THAT(io::load_tensors(file),
              ElementsAre(Key("extras.step"), Key("layers.0.bias"), Key("layers.0.weight.columns"),
                          Key("layers.0.weight.offsets"), Key("layers.0.weight.shape"),
                          Key("layers.0.weight.values")));
  const Saved like{{{csr<float>({0, 0, 0}, {}, {}, {2, 3}).to("cpu:1"), zeros({3})}},
                   {{"step", scalar(0)}}};
  const Saved loaded = io::load_checkpoint(file, like);
  EXPECT_THAT(loaded.layers[0].weight.columns(), ElementsAreArray({2, 0, 1}));
  EXPECT_EQ(loaded.layers[0].weight.values().placement(), Placement("cpu:1"));
  io::save_checkpoint(scratch / "b", loaded);
  EXPECT_EQ(scratch.read("b"), scratch.read("a.safetensors"));
}

TEST(Checkpoint, ASplitSparseMatrixIsLoadedWithItsRowsWhereTheyWere) {
  const Scratch scratch;
  const std::string file = scratch / "a.safetensors";
  const SparseTensor whole = sample_tree().layers[0].weight;
  io::save_checkpoint(file, std::vector{whole, whole});
  const Placement rows = Placement::split({"cpu:0", "cpu:1"}, 0);
  const SparseTensor other = csr<float>({0, 1, 2}, {0, 0}, {9, 9}, {2, 3});
  for (const SparseTensor& like : {whole, other}) {
    const std::vector loaded = io::load_checkpoint(file, std::vector{like.to(rows), like});
    const Tensor product = matmul(loaded[0], ones({3}));
    EXPECT_EQ(product.placement(), rows);
    EXPECT_THAT(doubles(product), ElementsAreArray({3, 3}));
    EXPECT_FALSE(matmul(loaded[1], ones({3})).committed());
  }
}

TEST(Checkpoint, NamesWhatDoesNotFit) {
  const Scratch scratch;
  const std::string file = scratch / "a.safetensors";
  io::save_checkpoint(file, sample_tree());
  const auto error_with = [&](std::map<std::string, Tensor> extras) {
    return thrown([&] { io::load_checkpoint(file, Saved{sample_tree().layers, extras}); });
  };
  EXPECT_EQ(error_with({}), file + ": the tensor \"extras.step\" has no place in the tree");
  EXPECT_EQ(error_with({{"epoch", scalar(0)}}), file + ": there is no tensor \"extras.epoch\"");
  EXPECT_EQ(error_with({{"step", ones({2})}}),
            file + ": the tensor \"extras.step\" is i32[]; expected f32[2]");

  io::NamedTensors damaged = io::load_tensors(file);
  damaged["layers.0.weight.columns"] = tensor<int>({2, 0, 9}, {3});
  io::save_tensors(file, damaged);
  EXPECT_THAT(error_with(sample_tree().extras), HasSubstr("entry 2 is in column 9"));
}

TEST(Checkpoint, AFailedSaveLeavesTheLastOne) {
  const Scratch scratch;
  io::save_checkpoint(scratch / "a", sample_tree());
  const std::string before = scratch.read("a");
  const std::map<std::string, std::map<std::string, Tensor>> clash{{"a", {{"b.c", scalar(1)}}},
                                                                   {"a.b", {{"c", scalar(2)}}}};
  EXPECT_THAT(thrown([&] { io::save_checkpoint(scratch / "a", clash); }),
              HasSubstr("two leaves have the name \"a.b.c\""));
  EXPECT_EQ(scratch.read("a"), before);
  EXPECT_THAT(scratch.names(), ElementsAreArray({"a"}));
}

}  // namespace
}  // namespace topos::test
