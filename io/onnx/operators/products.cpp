#include "io/onnx/operators/support.hpp"

namespace topos::io::onnx {

namespace {

/// The product of the first two inputs. With `widens`, a dense one is not rounded to 16 bits.
Tensor multiply(Call& call, bool transpose_left, bool transpose_right, bool widens = false) {
  const Tensor left = transpose_left ? transpose(call.input(0)) : call.input(0);
  const Tensor right = transpose_right ? transpose(call.input(1)) : call.input(1);
  if (const auto sparse = call.sparse_input(1, transpose_right)) return matmul(left, *sparse);
  if (right.rank() <= 2) {
    if (const auto sparse = call.sparse_input(0, transpose_left)) return matmul(*sparse, right);
  }
  if (widens && left.dtype() == right.dtype()) return matmul(widened(left), widened(right));
  return matmul(left, right);
}

Tensor scaled_by(const Tensor& x, double factor) { return factor == 1 ? x : x * factor; }

Tensor lower_gemm(Call& call) {
  check_rank(call.input(0), 2, 2);
  check_rank(call.input(1), 2, 2);
  const DType dtype = call.input(0).dtype();
  const double alpha = call.real("alpha", 1);
  // A product that is scaled may be out of a narrow dtype's range until then.
  const Tensor product = multiply(call, call.flag("transA"), call.flag("transB"), alpha != 1);
  Tensor scaled = cast(scaled_by(product, alpha), dtype);
  const double beta = call.real("beta", 1);
  const std::optional<Tensor> bias = call.optional_input(2);
  if (!bias || beta == 0) return scaled;
  return scaled + broadcast_to(scaled_by(*bias, beta), scaled.shape());
}

Tensor lower_einsum(Call& call) {
  std::string equation = call.required<std::string>("equation");
  std::erase(equation, ' ');
  return einsum(equation, call.inputs());
}

}  // namespace

Operators product_operators() {
  return {
      {"Einsum", 12, lower_einsum, {takes::text("equation").required()}},
      {"Gemm",
       7,
       lower_gemm,
       {takes::real("alpha"), takes::real("beta"), takes::flag("transA"), takes::flag("transB")}},
      {"MatMul", 1, [](Call& call) { return multiply(call, false, false); }},
  };
}

}  // namespace topos::io::onnx
