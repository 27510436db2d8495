#pragma once

#include <cstdint>

#include "io/formats/matrix.hpp"

namespace topos::io {

/// What the caller will make of a matrix. It hints at how a CSV file of three columns is meant.
enum class Use : std::uint8_t { dense, sparse };

/// Reads the formats `tsv`, `table` and `csv`.
FileMatrix read_delimited(Lines& lines, Format format, const TextOptions& options, Use use);

}  // namespace topos::io
