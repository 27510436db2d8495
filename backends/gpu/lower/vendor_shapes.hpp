#pragma once

// Recognises, in a step's accesses, the shapes that the vendors' dense libraries take.

#include <optional>

#include "backends/gpu/driver/abi.h"
#include "core/plan/step.hpp"

namespace topos::detail::gpu {

/// How `access` lays out `shape`, which is [batch, rows, columns], if it is as BLAS does.
std::optional<abi::MatrixLayout> matrix_layout(const Access& access, const Shape& shape);

/// The product as a convolution, if its left factor is the patches of a channels-last image that
/// is padded along one axis or two, and as much at the end as at the start.
std::optional<abi::ConvolutionShape> as_convolution(const MatmulStep& step);

}  // namespace topos::detail::gpu
