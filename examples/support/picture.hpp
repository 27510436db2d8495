#pragma once

#include <string>

#include <topos/tensor.hpp>

namespace example {

inline constexpr int kColours = 3;

/// The largest square in the middle of a JPEG or PNG image, as u8[side, side, colours]. It is
/// rotated and mirrored as its EXIF orientation says, and so stands as a viewer shows it.
topos::Tensor read_square(const std::string& path, int side);

}  // namespace example
