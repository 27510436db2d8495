#include "core/ops/support.hpp"
#include "topos/nn.hpp"
#include "topos/random.hpp"

namespace topos::nn {

using namespace detail;

Linear Linear::make(const Tensor& key, std::int64_t inputs, std::int64_t outputs, DType dtype) {
  return {glorot_uniform(key, {inputs, outputs}, {inputs, outputs}, dtype),
          zeros({outputs}, dtype)};
}

Tensor Linear::operator()(const Tensor& x) const {
  return as_one_operation({"Linear", x, weight, bias}, [&] { return matmul(x, weight) + bias; });
}

Tensor SparseLinear::operator()(const Tensor& x) const {
  return as_one_operation([&] { return matmul(x, weight) + bias; });
}

Conv Conv::make(const Tensor& key, const Shape& shape, DType dtype) {
  if (shape.rank() < 3) fail("Conv: the shape is {}; expected [outputs, channels, taps...]", shape);
  return {he_normal(key, shape, with_axis(shape, 0, {}).elements(), dtype),
          zeros({shape[0]}, dtype)};
}

Tensor Conv::operator()(const Tensor& x, const ConvOptions& options) const {
  return as_one_operation(
      {"Conv", x, weight, bias, options.slides, options.padding, options.groups}, [&] {
        const Tensor y = conv(x, weight, options);
        if (bias.shape() != Shape{y.shape()[1]})
          fail("Conv: the bias has the shape {}; expected [{}]", bias.shape(), y.shape()[1]);
        return y + along_axis(bias, 1, y.rank());
      });
}

Embedding Embedding::make(const Tensor& key, std::int64_t count, std::int64_t features,
                          DType dtype) {
  return {lecun_normal(key, {count, features}, features, dtype)};
}

Tensor Embedding::operator()(const Tensor& indices) const { return take(table, indices); }

Tensor dropout(const Tensor& key, const Tensor& x, double rate) {
  kFloats.check("dropout", x.dtype());
  if (!(rate >= 0 && rate < 1)) fail("dropout: the rate is {}; expected 0 up to 1", rate);
  if (rate == 0) return x;
  return as_one_operation({"dropout", key, x, rate}, [&] {
    return where(random::uniform(key, x.shape()) >= rate, x / (1 - rate), 0);
  });
}

}  // namespace topos::nn
