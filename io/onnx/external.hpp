#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "io/formats/binary.hpp"

namespace topos::io::onnx {

/// The files that hold the tensors of one model. They must lie in its folder or below it.
class ExternalData {
 public:
  explicit ExternalData(const std::filesystem::path& model)
      : folder_(std::filesystem::absolute(model).parent_path()) {}

  /// Reads a tensor's elements from where its `external_data` entries say.
  Tensor read(const std::map<std::string, std::string>& entries, const Stored& stored);

 private:
  std::filesystem::path folder_;
  /// Of whole files, each of which may hold many tensors.
  std::map<std::filesystem::path, std::string> checksums_;
};

}  // namespace topos::io::onnx
