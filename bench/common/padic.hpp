#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "bench/common/problems.hpp"
#include "bench/common/workload.hpp"
#include "topos/padic.hpp"

namespace topos::bench {

/// A p-adic product of random matrices or, with `skipping`, of ones where half the tiles vanish.
Case padic_product(const PadicRing& ring, std::int64_t size, std::optional<SkipOptions> skipping,
                   const std::vector<PadicPeer>& peers);
/// topos's own `matmul`, which skips nothing.
PadicPeer unskipped_peer();

}  // namespace topos::bench
