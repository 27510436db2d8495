#pragma once

// All of libtopos_gpu. The file formats are in <topos/io.hpp>.

#include "topos/check.hpp"
#include "topos/device.hpp"
#include "topos/dtype.hpp"
#include "topos/error.hpp"
#include "topos/indexing.hpp"
#include "topos/inspect.hpp"
#include "topos/jit.hpp"
#include "topos/numerics.hpp"
#include "topos/ops.hpp"
#include "topos/random.hpp"
#include "topos/representation.hpp"
#include "topos/shape.hpp"
#include "topos/sparse.hpp"
#include "topos/sparse_ops.hpp"
#include "topos/statistics.hpp"
#include "topos/tensor.hpp"
#include "topos/transforms.hpp"
#include "topos/tree.hpp"
#include "topos/windows.hpp"
