#pragma once

#include <string_view>
#include <vector>

#include "core/tensor/function_ref.hpp"
#include "topos/api.hpp"
#include "topos/tensor.hpp"

namespace topos::io {

/// Runs `work` now on the reference, even while a trace is open, and gives uncommitted tensors
/// whose elements can be read. Of a traced value it may use only the dtype and shape.
std::vector<Tensor> compute_on_host(detail::FunctionRef<std::vector<Tensor>()> work);

/// `cast`, computed so.
Tensor cast_on_host(const Tensor& x, DType dtype);
/// The same for `transpose`.
Tensor transpose_on_host(const Tensor& x);

/// `x` in `dtype`, uncommitted. As with text, floating values are rounded once, and one that the
/// dtype cannot hold is an InputError, which says that `subject` has this dtype.
TOPOS_API Tensor checked_cast(const Tensor& x, DType dtype, std::string_view subject);

}  // namespace topos::io
