#pragma once

// Reading .topos files.

#include <filesystem>
#include <string>
#include <variant>

#include "io/tracing/named_program.hpp"

namespace topos::io {

using SavedModel = std::variant<NamedProgram, NetworkSource>;

/// Throws an InputError that starts with the path, unless all of the file is sound.
SavedModel read_model_file(const std::filesystem::path& path);

/// The same for a header and its arrays that are yet to be written.
void check_model_file(const std::string& header, std::vector<Tensor> arrays);

}  // namespace topos::io
