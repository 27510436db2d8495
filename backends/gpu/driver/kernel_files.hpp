#pragma once

#include <span>

#include "backends/gpu/driver/abi.h"

namespace topos::detail::gpu {

/// Every file under kernels/ as it was when the library was built, named like
/// "kernels/math/cast.hpp". embed_kernels.cmake writes the definition.
std::span<const abi::SourceFile> kernel_files();

}  // namespace topos::detail::gpu
