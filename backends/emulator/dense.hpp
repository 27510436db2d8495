#pragma once

// The emulated dense libraries, in place of the vendors'.

#include <cstddef>

#include "backends/gpu/driver/abi.h"

namespace topos::plugin {

/// How far each operand reaches from its address.
struct DenseBytes {
  std::size_t left, right, result;
};

DenseBytes bytes_of(const abi::DenseShape& shape);

/// Throws on a shape that breaks the contract of abi.h.
void check_dense(const abi::DenseShape& shape);

/// Adds each output's products last to first, unfused, so that its bits differ from the exact
/// kernels' as a vendor's would. Where TF32 is allowed, it truncates the factors.
void multiply(const abi::DenseShape& shape, const abi::DenseOperands& operands);

}  // namespace topos::plugin
