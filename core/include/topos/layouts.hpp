#pragma once

// Dense tensors whose elements are not simply in row-major order, or are not there at all.
//
// Outside a trace, `transpose`, `slice`, `flip`, `broadcast_to` and `unfold` copy nothing. They
// give a *view*, which keeps its operand's memory alive and which kernels read in place. So does
// `reshape`, wherever strides can say it. No result depends on the layout of an operand, and every
// other operation, like every jitted function, gives contiguous results.

#include "topos/api.hpp"
#include "topos/tensor.hpp"

namespace topos {

/// The same elements in row-major order, in memory that holds nothing else and is not borrowed. It
/// is `x` itself if that is so already, or if `x` is traced.
TOPOS_API Tensor contiguous(const Tensor& x);

/// The same elements, stored tile by tile. `tile` covers the last axes. The tiles are in row-major
/// order, as are the elements of each, and those at an edge are filled up with zeros. A traced
/// value is returned as it is, since a plan chooses its own layouts.
TOPOS_API Tensor blocked(const Tensor& x, const Shape& tile);

/// A tensor with no elements, uncommitted. An operation or a jitted function that is given one is
/// traced, planned and compiled as for data, runs nothing, and gives symbolic results. Reading one,
/// or compiling a function that has captured one, is an InputError.
TOPOS_API Tensor symbolic(const Shape& shape, DType dtype = DType::f32);

}  // namespace topos
