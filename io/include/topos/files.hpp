#pragma once

// Files of tensors and matrices. Link with topos::io.
//
// A file that is missing or malformed is an InputError that starts with its path and, in a text
// file, the line. A write that fails is a DeviceError, and leaves what was at the path as it was.

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "topos/api.hpp"
#include "topos/error.hpp"
#include "topos/sparse.hpp"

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

}  // namespace topos::io
