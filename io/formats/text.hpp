#pragma once

#include <filesystem>
#include <string>

#include "topos/files.hpp"

namespace topos::io {

/// Whether the extension is .gz, in either case.
bool is_named_gzip(const std::filesystem::path& path);

/// A text file as UTF-8, with no byte order mark and no zero byte. Gzip is unpacked if the name
/// ends in .gz, or if the format is given, so that the name is not relied on.
std::string load_text(const Source& source);

}  // namespace topos::io
