#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "topos/files.hpp"

namespace topos::io::onnx {

/// The CSR forms of the initializers that are mostly zeros, each made once for all plans.
class SparseWeights {
 public:
  /// `initializers` must outlive this.
  explicit SparseWeights(const NamedTensors& initializers) : initializers_(initializers) {}

  /// None unless `name` is an f32 or f64 initializer of rank 2 with few enough entries.
  std::optional<SparseTensor> find(const std::string& name, bool transposed) const;

 private:
  const NamedTensors& initializers_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string, bool>, std::optional<SparseTensor>> made_;
};

}  // namespace topos::io::onnx
