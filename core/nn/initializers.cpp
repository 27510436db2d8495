#include <cmath>

#include "core/program/trace.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "topos/nn.hpp"
#include "topos/random.hpp"

namespace topos::nn {

using namespace detail;

namespace {

double deviation(std::string_view operation, double gain, std::int64_t fan) {
  if (fan < 1) fail("{}: the fan is {}; expected 1 or more", operation, fan);
  const IeeeMode mode;
  // Stored, so that the arithmetic stays between the changes of mode.
  volatile double value = gain;
  value = std::sqrt(value / static_cast<double>(fan));
  return value;
}

Tensor scaled_normal(const Tensor& key, const Shape& shape, double scale, DType dtype) {
  return as_one_operation(
      [&] { return cast(random::normal(key, shape, compute_dtype(dtype)) * scale, dtype); });
}

}  // namespace

Tensor glorot_uniform(const Tensor& key, const Shape& shape, Fans fans, DType dtype) {
  const double limit = deviation("glorot_uniform", 6, fans.in + fans.out);
  return as_one_operation([&] {
    return cast((random::uniform(key, shape, compute_dtype(dtype)) * 2 - 1) * limit, dtype);
  });
}

Tensor he_normal(const Tensor& key, const Shape& shape, std::int64_t fan_in, DType dtype) {
  return scaled_normal(key, shape, deviation("he_normal", 2, fan_in), dtype);
}

Tensor lecun_normal(const Tensor& key, const Shape& shape, std::int64_t fan_in, DType dtype) {
  return scaled_normal(key, shape, deviation("lecun_normal", 1, fan_in), dtype);
}

}  // namespace topos::nn
