#include "fuzz/targets.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "cli/shapes.hpp"
#include "core/program/trace.hpp"
#include "fuzz/samples.hpp"
#include "io/formats/sealed.hpp"
#include "io/tracing/named_program.hpp"
#include "topos/io.hpp"

namespace topos::fuzz {
namespace {

/// A sound file may ask for any amount of work, so only this much is done, counted in elements.
constexpr double kMostWork = 1 << 18;

std::filesystem::path as_file(const std::string& input, const std::string& extension) {
  const std::filesystem::path path = "input." + extension;
  // Some file systems write to the disk when a file is emptied.
  std::filesystem::remove(path);
  if (!(std::ofstream(path, std::ios::binary) << input << std::flush)) std::abort();
  return path;
}

void parse_text(const std::string& input, const std::string& extension) {
  constexpr std::array kDTypes{DType::f32, DType::f64, DType::i32, DType::i64};
  const io::TextOptions options{.dtype = kDTypes[input.size() % kDTypes.size()]};
  const std::filesystem::path file = as_file(input, extension);
  if (io::load_sparse(file, options).shape().elements() <= kMostWork)
    io::load_tensor(file, options);
}

void parse_safetensors(const std::string& input) {
  const std::filesystem::path file = as_file(input, "safetensors");
  io::InputFile sealed(file);
  io::read_seal(sealed, "checkpoint");
  io::load_tensors(file);
}

/// A small file may stand for a large sparse array, which is not made dense.
void parse_npz(const std::string& input) {
  const std::filesystem::path file = as_file(input, "npz");
  io::TensorFile archive(file);
  for (const std::string& name : archive.names()) {
    if (!name.empty()) archive.load(name);
  }
  if (io::load_sparse(file).shape().elements() <= kMostWork) io::load_tensor(file);
}

void parse_index(const std::string& input) {
  if (!std::filesystem::exists("shard")) {
    io::save_tensors("shard.safetensors", {{"a", scalar(1.0F)}, {"b", scalar(2.0F)}});
    std::filesystem::rename("shard.safetensors", "shard");
  }
  io::load_tensors(as_file(input, "json"));
}

/// The elements that a program reads and writes, if every loop runs to its end.
double work_of(const detail::Program& program) {
  double work = 1;
  for (const detail::Equation& equation : program.equations) {
    for (const auto* values : {&equation.operands, &equation.results}) {
      for (const detail::ValueId value : *values) {
        // An empty axis does not shorten the loops over the others.
        double elements = 1;
        for (const std::int64_t length : program.forms[value].shape)
          elements *= static_cast<double>(std::max<std::int64_t>(length, 1));
        work += elements;
      }
    }
    const auto* const scan = std::get_if<detail::Scan>(&equation.attributes);
    for (const detail::ProgramRef& body : bodies_of(equation.attributes))
      work += work_of(*body) * static_cast<double>(scan != nullptr ? scan->trip.length : 1);
  }
  return work;
}

/// Its integers are small enough to be axes, lengths and indices.
Tensor small_values(const Shape& shape, DType dtype, std::size_t salt) {
  const std::size_t size = size_of(dtype), kinds = dtype == DType::boolean ? 2 : 4;
  std::vector<std::byte> bytes(shape.elements() * size);
  for (std::size_t at = 0; at < bytes.size(); at += size)
    bytes[at] = static_cast<std::byte>((at / size + salt) % kinds);
  return from_bytes(bytes, dtype, shape);
}

/// Loads and traces a model, and runs it if that is quick: a check that is missing from a reader
/// may show only then.
void parse_model(const std::string& input, const std::string& extension) {
  const io::Model model = io::load_model(as_file(input, extension), {.device = "cpu"});
  io::NamedTensors inputs = cli::symbolic_inputs(model, {});
  bool has_data = true;
  for (auto& [name, x] : inputs) {
    has_data = has_data && x.shape().elements() <= kMostWork;
    if (has_data) x = small_values(x.shape(), x.dtype(), input.size());
  }
  const io::NamedProgram traced = io::program_of(model, inputs);
  if (has_data && work_of(*traced.closed.program) <= kMostWork) model(inputs);
}

/// The first letter chooses among the short texts that users write.
void parse_words(const std::string& input) {
  static const io::Model model = io::load_model("random:32x1");
  if (input.empty()) return;
  const std::string text = input.substr(1);
  if (input[0] == 'd') {
    const DeviceId device(text);
    if (DeviceId(to_string(device)) != device) std::abort();
  } else if (input[0] == 'e') {
    const Tensor operand = symbolic({2, 2, 2}, DType::f32);
    const detail::Trace discarded;
    einsum(text, std::vector(std::ranges::count(text, ',') % 4 + 1, operand));
  } else if (input[0] == 'p') {
    const PadicScalar number(text, {5, 60});
    if (PadicScalar(to_string(number), number.ring()) != number) std::abort();
  } else if (input[0] == 's') {
    cli::symbolic_inputs(model, {.shapes = {text}});
  } else if (input[0] == 'm') {
    // No layers are asked for, so none are generated.
    io::load_model("radixnet:" + text, {.layers = 0});
  }
}

using Input = const std::string&;

constexpr auto kTargets = std::to_array<Target>({
    {"mtx", [](Input x) { parse_text(x, "mtx"); }, write_matrix_market_samples},
    {"tsv", [](Input x) { parse_text(x, "tsv"); }, write_tsv_samples},
    {"csv", [](Input x) { parse_text(x, "csv"); }, write_csv_samples},
    {"gz", [](Input x) { parse_text(x, "tsv.gz"); }, write_gzip_samples},
    {"npz", parse_npz, write_npz_samples, mutate_zip},
    {"json", parse_index, write_index_samples},
    {"npy", [](Input x) { io::load_tensors(as_file(x, "npy")); }, write_npy_samples},
    {"safetensors", parse_safetensors, write_safetensors_samples, mutate_safetensors},
    {"pb", [](Input x) { io::load_tensors(as_file(x, "pb")); }, write_onnx_tensor_samples,
     mutate_onnx_tensor},
    {"onnx", [](Input x) { parse_model(x, "onnx"); }, write_onnx_model_samples, mutate_onnx_model},
    {"topos", [](Input x) { parse_model(x, "topos"); }, write_program_samples, mutate_program},
    {"words", parse_words, write_word_samples},
});

}  // namespace

std::span<const Target> targets() { return kTargets; }

}  // namespace topos::fuzz
