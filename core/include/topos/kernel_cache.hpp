#pragma once

// Where compiled GPU code is kept. To fill the cache on a machine with no card, plan or call a
// function on an offline device, such as "offline:sm_90".

#include <filesystem>
#include <optional>

#include "topos/api.hpp"

namespace topos {

struct KernelCacheOptions {
  /// Without one, compiled code lasts until the process ends.
  std::optional<std::filesystem::path> directory;
  /// A plan whose code is not in the cache is a DeviceError, and no compiler runs.
  bool cached_only = false;
};

/// At first, the directory is $TOPOS_CACHE_DIR, else topos/ in $XDG_CACHE_HOME or ~/.cache, and
/// `cached_only` is whether $TOPOS_CACHED_ONLY is 1.
TOPOS_API KernelCacheOptions kernel_cache();

/// For all threads, and for the plans that are made from now on.
TOPOS_API void set_kernel_cache(const KernelCacheOptions& options);

}  // namespace topos
