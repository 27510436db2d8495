#pragma once

#include <memory>
#include <optional>
#include <string>

#include "io/formats/binary.hpp"
#include "io/formats/matrix.hpp"
#include "io/formats/zip.hpp"

namespace topos::io {

/// A zip archive of npy files: NumPy's named arrays, or the parts of a sparse array of SciPy's.
class Npz {
 public:
  explicit Npz(const Source& source);

  bool is_sparse() const { return layout_.has_value(); }
  /// For a sparse array, which must have two axes.
  FileMatrix matrix(const TextOptions& options) const;
  /// A sparse array is one dense tensor.
  TensorReaders readers() const;

 private:
  std::shared_ptr<Zip> zip_;
  /// SciPy's word for it, such as "csr".
  std::optional<std::string> layout_;
};

}  // namespace topos::io
