#pragma once

// Files and models. Link with topos::io.
//
// A file that is missing or malformed is an InputError that starts with its path and, in a text
// file, the line. A write that fails is a DeviceError, and leaves what was at the path as it was.

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "topos/api.hpp"
#include "topos/topos.hpp"

namespace topos::io {

/// The contents of a file, or the inputs or results of a model.
using NamedTensors = std::map<std::string, Tensor>;

enum class Format : std::uint8_t {
  matrix_market,
  /// A row, a column and a value on each line, whatever divides them.
  tsv,
  /// A row of a dense matrix on each line, whatever divides its values.
  table,
  /// Either of the last two, as the file shows.
  csv,
  npy,
  /// NumPy's named arrays, or SciPy's sparse matrix.
  npz,
  safetensors,
  /// The JSON file that lists the shards of a set of tensors.
  safetensors_index,
  /// An ONNX tensor.
  pb,
  onnx,
  topos,
};

/// The format that a path's extension names, in either case. That of a text may be followed by
/// `.gz`.
TOPOS_API std::optional<Format> format_of(const std::filesystem::path& path);

/// Reads an extension without its dot, or "table". Throws InputError for any other word.
TOPOS_API Format parse_format(std::string_view name);

/// What to read: a file, a pipe, or "-" for standard input. Its format is the one given, or else
/// that of its extension.
struct Source {
  template <std::convertible_to<std::filesystem::path> Path>
  Source(const Path& where, std::optional<Format> stated = std::nullopt)
      : path(where), format(stated) {}

  std::filesystem::path path;
  std::optional<Format> format;
};

/// How to read a matrix: text, SciPy's `.npz`, or whatever `load_sparse` is given. Any other tensor
/// has the dtype and the shape that its file states.
struct TextOptions {
  /// f32, f64, i32 or i64, to which each value is rounded once. Without one, text is read as f32,
  /// and binary values as the narrowest of those that holds their dtype.
  std::optional<DType> dtype;
  /// The size that the matrix must have. Without one, a list of entries ends at its highest index.
  std::optional<std::int64_t> rows;
  std::optional<std::int64_t> columns;
};

/// A file whose tensors are decoded only as they are asked for. A format without names holds one
/// tensor, named "". It is for one thread at a time.
class TOPOS_API TensorFile {
 public:
  explicit TensorFile(const Source& source);

  /// In ascending order.
  std::vector<std::string> names() const;
  /// A matrix's repeated entries are added.
  Tensor load(const std::string& name, const TextOptions& options = {});

 private:
  std::string file_;
  std::map<std::string, std::function<Tensor(const TextOptions&)>> readers_;
};

/// Reads a file of one matrix. Each row's entries are in ascending column order. Entries that are
/// listed are kept, zeros and repeats too, in the order of the file; a table's or a dense array's
/// zeros are left out.
TOPOS_API SparseTensor load_sparse(const Source& source, const TextOptions& options = {});

/// Reads a file of one tensor.
TOPOS_API Tensor load_tensor(const Source& source, const TextOptions& options = {});

/// Reads every tensor of a file.
TOPOS_API NamedTensors load_tensors(const Source& source, const TextOptions& options = {});

/// Writes a `.npy` file, or a `.safetensors` file whose tensor is named "tensor".
TOPOS_API void save_tensor(const std::filesystem::path& path, const Tensor& tensor);

/// Writes a `.safetensors` file or, if there is just one tensor, a `.npy` file.
TOPOS_API void save_tensors(const std::filesystem::path& path, const NamedTensors& tensors);

/// Writes `text` as it is, under any extension.
TOPOS_API void save_text(const std::filesystem::path& path, std::string_view text);

// These throw now what `save_tensors` or `save_text` would later throw for the path alone. They
// leave nothing behind.

TOPOS_API void check_tensors_writable(const std::filesystem::path& path);
TOPOS_API void check_text_writable(const std::filesystem::path& path);

/// A stack of layers, each of which computes `clamp(matmul(y, layer) + bias, 0, cap)` in f32.
struct SparseNetwork {
  std::vector<SparseTensor> layers;
  float bias = 0;
  float cap = std::numeric_limits<float>::infinity();
};

/// The length of an axis, or the name of a dynamic dimension, which each call's inputs fix.
using Dimension = std::variant<std::int64_t, std::string>;

/// A length for each dynamic dimension.
using Lengths = std::map<std::string, std::int64_t>;

/// An input or an output of a model.
struct Port {
  /// The only dimension of a port whose shape is not declared, and which takes any.
  static constexpr std::string_view kAnyAxes = "...";

  std::string name;
  DType dtype = DType::f32;
  std::vector<Dimension> shape;

  bool has_rank() const { return shape != std::vector<Dimension>{std::string(kAnyAxes)}; }
};

/// For example "x: f32[batch, 1024]".
TOPOS_API std::string to_string(const Port& port);

struct ModelOptions {
  /// Where the model runs. Without one, it runs where its inputs lie.
  std::optional<DeviceId> device;
  /// Without one, each call takes the mode of its thread's NumericsScope.
  std::optional<Numerics> numerics;
  /// For a sparse network: take only this many layers, from the first.
  std::optional<std::int64_t> layers;
  /// For a sparse network: in place of its own, which for a folder are 0 and none.
  std::optional<float> bias;
  std::optional<float> cap;
  /// Hears of what is allowed but may be a mistake, such as a gap in the numbers of layers.
  /// Without it, such a warning goes to standard error.
  std::function<void(const std::string&)> warn;
};

// The library's own.
struct ModelDefinition;
struct ModelAccess;

/// A jitted function with named inputs and outputs. Any number of threads may call it. Its copies,
/// and its plans for different shapes and devices, share one set of weights. Called inside a trace,
/// it becomes part of that program.
///
/// A sparse network has the input "x", the output "y" and the dynamic dimension "batch". An ONNX
/// model's input that decides a shape is read at each call, and each of its values is traced anew.
class TOPOS_API Model {
 public:
  using Weight = std::variant<Tensor, SparseTensor>;

  /// In the model's own order.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// The names that `Lengths` must give.
  std::vector<std::string> dynamic_dimensions() const;
  /// Lengths to use when the caller has none: those that a sparse network was saved with, or else
  /// 1024 for its batch; 1 for each dimension of any other model.
  Lengths default_lengths() const;
  /// By name: an ONNX model's initializers, a network's layers or a .topos file's constants.
  const std::map<std::string, Weight>& weights() const;
  /// The layers, bias and cap of a sparse network; null for a model of any other kind.
  const SparseNetwork* network() const;

  /// The same model, running on `device`.
  Model to(DeviceId device) const;

  /// Throws InputError unless `inputs` has the names, dtypes and shapes of `inputs()`.
  NamedTensors operator()(const NamedTensors& inputs) const;
  /// The shapes of the results, found without running. It checks `inputs` as a call does.
  std::map<std::string, Shape> output_shapes(const NamedTensors& inputs) const;
  /// As a site's `program` and `plan`.
  ProgramListing program(const NamedTensors& inputs) const;
  PlanSummary plan(const NamedTensors& inputs) const;
  /// Runs once at these lengths, so that later calls at them find everything compiled.
  void warm(const Lengths& lengths) const;

  /// Uncommitted inputs that suit the model, with the same bits on every machine. A record does not
  /// depend on how many are asked for.
  NamedTensors generate_inputs(const Lengths& lengths, std::uint64_t seed = 0) const;

 private:
  friend ModelAccess;

  struct Shared;

  Model(ModelDefinition definition, const ModelOptions& options);
  NamedTensors prepared(const NamedTensors& inputs) const;

  std::shared_ptr<const Shared> shared_;
  std::optional<DeviceId> device_;
};

/// Loads a `.onnx` or `.topos` file, or a folder of layers, whose matrices are ordered by the last
/// number in their names; or generates `random:WIDTHxDEPTH` or `radixnet:WIDTHxDEPTH`.
TOPOS_API Model load_model(const Source& source, const ModelOptions& options = {});

}  // namespace topos::io
