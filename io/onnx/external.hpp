#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "io/formats/binary.hpp"

namespace topos::io::onnx {

/// Reads a tensor's elements from the file that its `external_data` entries name. That file must
/// lie in `folder` or below it.
Tensor read_external(const std::filesystem::path& folder,
                     const std::map<std::string, std::string>& entries, const Stored& stored);

}  // namespace topos::io::onnx
