#pragma once

#include <array>

#include "backends/gpu/runtime/context.hpp"
#include "core/tensor/pattern.hpp"

namespace topos::detail::gpu {

/// A pattern's arrays on a device, by `PatternArray`. Only a transposed one has `kOrder`.
using DevicePattern = std::array<DeviceBufferRef, kPatternArrays>;

/// The pattern as a product on `side` reads it. The first time, it is uploaded and, for the right
/// side, transposed on the device, with no wait; it then stays there as long as it lives.
/// `search_lines` is that kernel of any module. The thread may have no Submission open.
const DevicePattern& device_pattern(Context& context, const PatternRef& pattern, SparseSide side,
                                    Kernel search_lines);

}  // namespace topos::detail::gpu
