#pragma once

// The library topos::gpu, but for the layers and optimisers of <topos/nn.hpp>. Files and models are
// the library topos::io: see <topos/io.hpp>.
//
// Not for users, and free to change, are the names in topos::detail, members that start with
// `topos_`, TOPOS_API, and classes that the headers declare but do not define.

#include "topos/block_sparse.hpp"
#include "topos/check.hpp"
#include "topos/circuit.hpp"
#include "topos/collect.hpp"
#include "topos/control.hpp"
#include "topos/custom.hpp"
#include "topos/device.hpp"
#include "topos/dtype.hpp"
#include "topos/error.hpp"
#include "topos/indexing.hpp"
#include "topos/inspect.hpp"
#include "topos/interop.hpp"
#include "topos/jit.hpp"
#include "topos/kernel_cache.hpp"
#include "topos/layouts.hpp"
#include "topos/limits.hpp"
#include "topos/numerics.hpp"
#include "topos/ops.hpp"
#include "topos/padic.hpp"
#include "topos/placement.hpp"
#include "topos/random.hpp"
#include "topos/ranks.hpp"
#include "topos/representation.hpp"
#include "topos/sections.hpp"
#include "topos/shape.hpp"
#include "topos/solve.hpp"
#include "topos/sparse.hpp"
#include "topos/sparse_ops.hpp"
#include "topos/statistics.hpp"
#include "topos/tensor.hpp"
#include "topos/transforms.hpp"
#include "topos/tree.hpp"
#include "topos/windows.hpp"
