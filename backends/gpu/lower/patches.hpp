#pragma once

// Matrices that kernels read through kernels/patches.hpp.

#include "backends/gpu/lower/builder.hpp"

namespace topos::detail::gpu {

/// The same elements, with rows for columns.
Patches transposed(Patches patches);

/// The most neighbours in a row, a power of two up to `limit`, that are always one aligned run of
/// the image or else all padding.
int run_along_rows(const Patches& patches, int limit);

std::int64_t padded_elements(const Patches& patches);

/// Adds `Layout` and, if there is padding, `Fill`.
void add_layout(ScheduleBuilder& builder, Config& config, const Patches& patches);

}  // namespace topos::detail::gpu
