#pragma once

// Files that users have at hand, but that no reader takes as they are. Each function says what the
// file is and how to convert it, or returns an empty text if it is none of those.

#include <string_view>

namespace topos::io {

inline constexpr std::string_view kGzipMark = "\x1F\x8B\x08";

/// By a file's first bytes.
std::string_view foreign_content(std::string_view head);
/// By its extension, in lower case and with its dot.
std::string_view foreign_extension(std::string_view extension);

}  // namespace topos::io
