#pragma once

// A sealed file is a safetensors file whose metadata holds a checksum of all its bytes, and facts
// that its tensors cannot state. Any reader of the format takes it. See docs/training.md.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "io/formats/binary.hpp"
#include "io/formats/file.hpp"
#include "topos/files.hpp"

namespace topos::io {

using Facts = std::map<std::string, std::string>;

/// `content` says what kind of file it is, such as "checkpoint".
void write_sealed(const std::filesystem::path& path, std::string_view content,
                  const NamedTensors& tensors, const Facts& facts);

/// Gives nothing for a file that has no seal, or one for other content. Throws InputError if any
/// byte of a sealed file has changed, unless that leaves it no safetensors file at all. Take the
/// tensors from the same `file`: its path may be a pipe, or may since have been saved over.
std::optional<Facts> read_seal(InputFile& file, std::string_view content);

/// The tensors of any safetensors file, once its seal, if it has one, is known to hold.
TensorReaders open_checked(InputFile file);

}  // namespace topos::io
