#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "io/formats/binary.hpp"
#include "io/formats/matrix.hpp"
#include "topos/api.hpp"

namespace topos::io {

/// An open file, which may be a pipe and so is opened only once.
struct FileContents {
  TensorReaders tensors;
  /// Set if the file is a text or a sparse array, whose one tensor is this matrix made dense.
  std::function<FileMatrix(const TextOptions&)> matrix;
};

/// A zip archive of npy files: NumPy's named arrays, or the parts of a sparse array of SciPy's.
FileContents open_npz(const Source& source);

/// The format that `source` is given, or else that of its extension. If it has neither, a pipe or a
/// file of a well-known other kind is an InputError that says what to do.
std::optional<Format> read_format(const Source& source);

/// Throws InputError.
[[noreturn]] void fail_extension(const std::filesystem::path& path, std::string_view expected);

/// What `TensorFile` reads.
TOPOS_API TensorReaders open_tensors(const Source& source);

/// What `load_sparse` reads.
FileMatrix read_matrix(const Source& source, const TextOptions& options);

}  // namespace topos::io
