#pragma once

// Activations that are also gates of recurrent layers. They take their limits at the infinities,
// and their derivatives are right at 0.

#include "topos/ops.hpp"

namespace topos::io::onnx {

Tensor softplus(const Tensor& x);
Tensor softsign(const Tensor& x);
Tensor elu(const Tensor& x, double alpha);
Tensor leaky_relu(const Tensor& x, const Operand& slope);
Tensor hard_sigmoid(const Tensor& x, double alpha, double beta);

}  // namespace topos::io::onnx
