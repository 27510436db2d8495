#include "fuzz/samples.hpp"

#include <cstdlib>

#include <fmt/format.h>
#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>
#include <zlib.h>

#include "topos/conformance.hpp"
#include "topos/export.hpp"

namespace topos::fuzz {
namespace {

namespace fs = std::filesystem;

/// Where Debian puts them.
constexpr const char* kOnnxTests = "/usr/share/libonnx-testdata/data";
/// In the checkout, which is the current folder while samples are written.
constexpr const char* kEveryOperation = "tests/programs/version1.topos";
constexpr const char* kArchives = "tests/io/npz";

void write_texts(const fs::path& folder, std::initializer_list<std::string_view> texts) {
  int number = 0;
  for (const std::string_view text : texts) io::save_text(folder / std::to_string(number++), text);
}

io::NamedTensors small_tensors() {
  return {{"scalar", scalar(1.5)},
          {"flags", tensor<bool>({true, false}, {2})},
          {"matrix", tensor<float>({1, 2, 3, 4, 5, 6}, {2, 3})},
          {"empty", tensor(std::vector<std::int64_t>(), {3, 0, 2})}};
}

/// Copies the small files of one name from ONNX's own tests.
void copy_onnx_tests(const fs::path& folder, std::string_view name) {
  constexpr std::uintmax_t kMostBytes = 4096;
  int number = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(kOnnxTests)) {
    if (entry.path().filename() == name && entry.file_size() <= kMostBytes)
      fs::copy_file(entry, folder / std::to_string(number++), fs::copy_options::overwrite_existing);
  }
}

}  // namespace

void write_matrix_market_samples(const fs::path& folder) {
  write_texts(folder,
              {"%%MatrixMarket matrix coordinate real general\n% a\n2 3 2\n1 3 .5\n2 1 -1D-3\n",
               "%%MatrixMarket matrix coordinate pattern symmetric\r\n2 2 2\r\n1 1\r\n2 1\r\n",
               "%%MatrixMarket matrix coordinate integer skew-symmetric\n3,3,2\n2,1,4\n3,3,0\n",
               "%%MatrixMarket matrix array real symmetric\n2 2\n1\n+2\n0.1-100\n",
               "%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n-2147483647\n"});
}

void write_tsv_samples(const fs::path& folder) {
  write_texts(folder, {"1\t2\t0.5\n2\t1\t5e0\n1\t2\tnan\n", "1;2;3;\r\n;;\r\n2;1;-4 # a\r\n",
                       "\xEF\xBB\xBFWeights,,\nrow,column,value\n\"1\",\"2\",\"3\"\n"});
}

void write_csv_samples(const fs::path& folder) {
  using namespace std::string_view_literals;
  write_texts(folder, {"1.5,0,-2\n0,4,nan\n", ",0,1\n0,1.5,2\n1,3,4\n", "0,1,2\n1.0,2.0,3.0\n",
                       "# by hand\nnote;colIdx;rows;weight\na b;2;1;5\n", "2,2,1\n1,1,1\n",
                       "\xFF\xFE\x32\0\t\0\x12\x22\x35\0"sv});
}

void write_gzip_samples(const fs::path& folder) {
  // One member that is stored, and one that is deflated.
  for (const char* mode : {"wb0", "ab9"}) {
    gzFile file = gzopen((folder / "0").c_str(), mode);
    gzputs(file, "1\t2\t0.5\n2\t2\t0.5\n");
    gzclose(file);
  }
}

void write_npz_samples(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(kArchives)) {
    if (entry.path().extension() == ".npz")
      fs::copy_file(entry, folder / entry.path().filename(), fs::copy_options::overwrite_existing);
  }
}

void write_index_samples(const fs::path& folder) {
  write_texts(folder,
              {R"({"metadata":{"total_size":8},"weight_map":{"a":"shard","b":"./shard"}})"});
}

void write_npy_samples(const fs::path& folder) {
  using namespace std::string_view_literals;
  write_texts(folder, {"\x93NUMPY\2\0\x33\0\0\0"
                       "{'descr':'>i2','fortran_order':True,'shape':(2,3L)}123456789012"sv});
  for (const auto& [name, x] : small_tensors()) io::save_tensor(folder / (name + ".npy"), x);
}

void write_safetensors_samples(const fs::path& folder) {
  io::save_tensors(folder / "all.safetensors", small_tensors());
  io::save_checkpoint(folder / "sealed.safetensors", small_tensors());
  for (const auto& [name, x] : small_tensors())
    io::save_tensor(folder / (name + ".safetensors"), x);
}

void write_onnx_tensor_samples(const fs::path& folder) { copy_onnx_tests(folder, "input_0.pb"); }

void write_onnx_model_samples(const fs::path& folder) {
  copy_onnx_tests(folder, "model.onnx");
  // None of those has functions or nodes out of order.
  constexpr const char* kWithFunctions = R"(
    opset_import { version: 20 }
    graph {
      node { op_type: "Neg" input: "t" output: "y" }
      node { op_type: "F" domain: "own" input: "x" output: "t" attribute { name: "k" type: INT } }
      input { name: "x" type { tensor_type { elem_type: 1 shape { dim { dim_value: 2 } } } } }
      output { name: "y" type { tensor_type { elem_type: 1 } } }
    }
    functions {
      name: "F" domain: "own" input: "a" output: "b" attribute: "k"
      node { op_type: "G" domain: "own" input: "c" output: "b" }
      node { op_type: "Softmax" input: "a" output: "c"
             attribute { name: "axis" ref_attr_name: "k" type: INT } }
    }
    functions { name: "G" domain: "own" input: "a" output: "a" opset_import { version: 13 } })";
  ::ONNX_NAMESPACE::ModelProto model;
  if (!google::protobuf::TextFormat::ParseFromString(kWithFunctions, &model)) std::abort();
  io::save_text(folder / "functions", model.SerializeAsString());
}

// A short program is quicker to try, and a change to it is more often the one that matters. So each
// output of a larger one becomes a file of its own.
void write_program_samples(const fs::path& folder) {
  constexpr std::uint64_t kRandomPrograms = 30;
  int number = 0;
  const auto save = [&](const io::Model& model) {
    io::save_model(folder / fmt::format("{}.topos", number++), model);
  };
  const auto save_each_output = [&](const io::Model& model) {
    const io::NamedTensors inputs = model.generate_inputs({});
    for (const io::Port& output : model.outputs())
      save(io::trace_model([&](const auto& x) { return model(x).at(output.name); }, inputs));
  };
  save(io::load_model("random:32x1"));
  save_each_output(io::load_model(kEveryOperation));
  for (std::uint64_t seed = 0; seed < kRandomPrograms; ++seed)
    save_each_output(io::random_model(seed));
}

void write_word_samples(const fs::path& folder) {
  write_texts(folder, {"dcuda:1@2", "doffline:sm_90", "eijk,...k->i...", "eiij", "p-123456789",
                       "sx=[8, 32]", "s8x32", "m1024x120"});
}

}  // namespace topos::fuzz
