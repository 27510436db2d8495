#include <gmock/gmock.h>

#include "tests/io/packing.hpp"
#include "tests/support/data.hpp"
#include "topos/model.hpp"

namespace topos::io {
namespace {

using test::doubles;
using test::thrown;
using testing::ElementsAreArray;
using testing::HasSubstr;

class NpzFiles : public testing::Test {
 protected:
  std::string file(const std::string& name) {
    return scratch.write(name + ".npz", test::npz_archive(name));
  }

  /// As npz/make.py has it.
  const std::vector<double> matrix{1, 0, 0, 2, 0, 0, 0,  0.5, 0, 0, 0, 0,
                                   0, 0, 0, 0, 0, 0, -3, 0,   0, 0, 4, 0};
  test::Scratch scratch;
};

TEST_F(NpzFiles, ReadsEachOfScipysFormats) {
  for (const std::string layout : {"csr", "csc", "coo", "bsr", "dia"}) {
    for (const std::string kind : {"_matrix", "_array"}) {
      SCOPED_TRACE(layout + kind);
      const Tensor dense = load_tensor(file(layout + kind));
      EXPECT_EQ(dense.shape(), (Shape{4, 6}));
      EXPECT_EQ(dense.dtype(), kind == "_matrix" ? DType::f64 : DType::f32);
      EXPECT_EQ(doubles(dense), matrix);
      const SparseTensor sparse = load_sparse(file(layout + kind), {.dtype = DType::f32});
      EXPECT_EQ(sparse.dtype(), DType::f32);
      EXPECT_EQ(sparse.entries(), layout == "bsr" ? 24 : 5);
    }
  }
  EXPECT_THAT(load_sparse(file("csc_array")).values().to_vector<float>(),
              ElementsAreArray<double>({1, 2, 0.5, -3, 4}));
}

TEST_F(NpzFiles, SparseArraysKeepTheirRepeatsAndTheirAxes) {
  EXPECT_THAT(load_sparse(file("repeats")).values().to_vector<std::int32_t>(),
              ElementsAreArray({1, 5, 2}));
  EXPECT_THAT(doubles(load_tensor(file("repeats"))), ElementsAreArray({1, 0, 0, 7}));
  EXPECT_EQ(load_tensor(file("vector")).shape(), Shape{6});
  EXPECT_THAT(doubles(load_tensor(file("vector"))), ElementsAreArray({1, 0, 0, 2, 0, 0}));
  EXPECT_EQ(load_tensor(file("three_axes")).shape(), (Shape{2, 2, 6}));
  EXPECT_EQ(doubles(load_tensor(file("three_axes"))), matrix);
  EXPECT_THAT(thrown([&] { load_sparse(file("three_axes")); }), HasSubstr("expected a matrix"));
}

TEST_F(NpzFiles, RefusesAMatrixThatIsNotWhatWasAskedFor) {
  const auto refusal = [&](const char* name, const TextOptions& options) {
    return thrown([&] { load_sparse(file(name), options); });
  };
  EXPECT_THAT(refusal("csr_matrix", {.rows = 5}), HasSubstr("expected 5 rows, found 4"));
  EXPECT_THAT(refusal("csr_matrix", {.dtype = DType::i32}),
              HasSubstr("i32 cannot hold element 2, 0.5"));
  EXPECT_THAT(refusal("bad_index", {}), HasSubstr("the index 2 on an axis of length 2"));
}

TEST_F(NpzFiles, ReadsNumpysArraysByName) {
  const NamedTensors arrays = load_tensors(file("savez"));
  EXPECT_EQ(arrays.size(), 2);
  EXPECT_EQ(doubles(arrays.at("x")), matrix);
  EXPECT_THAT(arrays.at("ids").to_vector<std::int64_t>(), ElementsAreArray({7, -8}));
  EXPECT_EQ(doubles(load_tensor(file("one_array"))), matrix);
  EXPECT_EQ(load_sparse(file("one_array")).entries(), 5);
}

TEST_F(NpzFiles, AnArrayOfWordsMattersOnlyIfItIsAskedFor) {
  TensorFile archive(file("with_words"));
  EXPECT_THAT(archive.names(), ElementsAreArray({"ids", "words", "x"}));
  EXPECT_THAT(thrown([&] { archive.load("words"); }), HasSubstr("\"words.npy\": the dtype"));
  EXPECT_THAT(thrown([&] { archive.load("y"); }), HasSubstr("there is no tensor \"y\""));
  EXPECT_EQ(doubles(archive.load("x")), matrix);
}

TEST_F(NpzFiles, NoTruncationOrChangedByteGivesOtherValues) {
  for (const char* name : {"one_array", "coo_array"}) {
    const std::string whole = test::npz_archive(name);
    const std::string right = digest({load_tensor(file(name))});
    for (std::ptrdiff_t at = std::ssize(whole) - 1; at >= 0; at -= 7) {
      EXPECT_THROW(load_tensor(scratch.write("short.npz", whole.substr(0, at))), InputError) << at;
      std::string changed = whole;
      changed[at] ^= 1;
      std::string found = right;
      thrown([&] { found = digest({load_tensor(scratch.write("changed.npz", changed))}); });
      EXPECT_EQ(found, right) << name << " at " << at;
    }
  }
}

TEST_F(NpzFiles, AnAnnouncedBombIsRefusedUnread) {
  std::string bomb = test::npz_archive("with_words");
  constexpr std::size_t kUnpackedSizeAt = 24;
  bomb.replace(bomb.find("PK\1\2") + kUnpackedSizeAt, 4, "\xFF\xFF\xFF\x7F");
  EXPECT_THAT(thrown([&] { load_tensors(scratch.write("bomb.npz", bomb)); }),
              HasSubstr("unpack to more than the limit of 1073741824"));
  bomb.replace(bomb.find("PK\1\2") + kUnpackedSizeAt, 4, "\xFF\xFF\xFF\xFF");
  EXPECT_THAT(thrown([&] { load_tensors(scratch.write("bomb.npz", bomb)); }),
              HasSubstr("past the limit of 2 GiB"));
}

}  // namespace
}  // namespace topos::io
