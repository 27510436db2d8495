#include "core/ops/support.hpp"

namespace topos {
namespace detail {
namespace {

std::vector<Form> retyped(const Primitive&, const Attributes& attributes,
                          std::span<const Form> operands) {
  return {{std::get<ToDType>(attributes).dtype, operands[0].shape}};
}

}  // namespace

constexpr Primitive kCast{"cast", Family::elementwise, retyped};
constexpr Primitive kBitcast{"bitcast", Family::elementwise, retyped};

}  // namespace detail

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return detail::bind(detail::kCast, detail::ToDType{dtype}, {x});
}

Tensor bitcast(const Tensor& x, DType dtype) {
  detail::kNumbers.check("bitcast", x.dtype());
  detail::kNumbers.check("bitcast", dtype);
  if (size_of(x.dtype()) != size_of(dtype)) {
    detail::fail("bitcast: {} has {} bytes, but {} has {}", x.dtype(), size_of(x.dtype()), dtype,
                 size_of(dtype));
  }
  if (x.dtype() == dtype) return x;
  return detail::bind(detail::kBitcast, detail::ToDType{dtype}, {x});
}

}  // namespace topos
