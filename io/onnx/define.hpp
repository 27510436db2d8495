#pragma once

#include <filesystem>

#include "io/models/definition.hpp"

namespace topos::io::onnx {

/// Reads an ONNX file, and defines its graph as a function of tensors.
ModelDefinition define_model(const std::filesystem::path& path);

}  // namespace topos::io::onnx
