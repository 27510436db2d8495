#pragma once

// When the elements of a batch stop apart or take different branches, a body still runs on all of
// them. Those that should not run it are held: they compute on a detached copy of the first running
// element's values. So no point is evaluated that none reached, and no NaN strays into a gradient.

#include "core/control/support.hpp"

namespace topos::detail {

/// The body's outputs, all batched. Those of the held elements mean nothing, and their checks pass.
/// `running` is bool [batch size], and true somewhere. Throws InputError if the body has `lanes` of
/// this map.
Tensors with_elements_held(const ProgramRef& body, TensorSpan arguments, const Flags& mapped,
                           const Batch& batch, const Tensor& running);

/// `value` in the running batch elements, and `other` in the rest.
Tensor where_running(const Tensor& running, const Tensor& value, const Tensor& other);

}  // namespace topos::detail
