#pragma once

#include <algorithm>
#include <cstdint>

#include <unistd.h>

namespace topos::detail::cpu {

inline constexpr std::int64_t kCacheLineBytes = 64;

/// How much a thread can keep in L2 while other data streams past it: half.
inline std::int64_t resident_bytes() {
  constexpr std::int64_t kSmallestL2 = 256 << 10;
  static const std::int64_t bytes =
      std::max<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), kSmallestL2) / 2;
  return bytes;
}

/// Whether a result of `bytes`, and what it is made from, are too much for the L2 of `threads`.
inline bool outgrows_cache(std::int64_t bytes, int threads) {
  return bytes >= 2 * resident_bytes() * threads;
}

/// The size of HostBuffer to take for `bytes` that are read at random. Past the reach of the first
/// TLB it is at least a huge page, which also distributes its lines evenly over the sets of L2.
inline std::size_t room_for_gathers(std::size_t bytes) {
  constexpr std::size_t kReachOfSmallPages = 256 << 10;
  constexpr std::size_t kHugePage = 2 << 20;
  return bytes > kReachOfSmallPages ? std::max(bytes, kHugePage) : bytes;
}

}  // namespace topos::detail::cpu
