#pragma once

// What `limit_threads` and `limit_memory` have set. With no cap, each is the largest of its type.

#include <cstdint>
#include <limits>

#include "topos/limits.hpp"

namespace topos::detail {

inline constexpr std::int64_t kAnyBytes = std::numeric_limits<std::int64_t>::max();

int thread_limit();
std::int64_t host_memory_limit();
std::int64_t card_memory_limit(DeviceId device);

}  // namespace topos::detail
