#pragma once

#include <cstddef>

#include "core/tensor/function_ref.hpp"

namespace topos::detail {

/// Calls `work`, which must not throw, with each number below `count`, all at once, and waits. The
/// threads last from call to call, and each may use a share of the caller's `host_threads`. Calls
/// must not overlap. Throws DeviceError, before any work, if the system refuses a thread.
void work_together(std::size_t count, std::size_t host_shares, FunctionRef<void(std::size_t)> work);

}  // namespace topos::detail
