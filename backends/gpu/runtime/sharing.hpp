#pragma once

// Device memory that the caller's own work touches too. See `Backend::borrow` and `Backend::lend`.

#include <memory>

#include "backends/gpu/runtime/context.hpp"

namespace topos::detail::gpu {

/// If `memory` owns anything, that is kept until the device has finished reading.
DeviceBufferRef borrow_memory(Context& context, const std::shared_ptr<const void>& memory,
                              std::size_t bytes);

std::shared_ptr<const void> lend_memory(Context& context, const BufferRef& buffer);

}  // namespace topos::detail::gpu
