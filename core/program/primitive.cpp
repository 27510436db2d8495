#include "core/program/primitive.hpp"

#include "core/tensor/fail.hpp"

namespace topos::detail {

Attributes::Attributes(const Attributes& other) = default;
Attributes::Attributes(Attributes&& other) noexcept = default;
Attributes& Attributes::operator=(const Attributes& other) = default;
Attributes& Attributes::operator=(Attributes&& other) noexcept = default;
Attributes::~Attributes() = default;

Strides Strides::row_major(const Shape& shape) {
  Strides view{std::vector<std::int64_t>(shape.rank(), 1)};
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    view.strides[axis - 1] = view.strides[axis] * shape[axis];
  }
  return view;
}

void Accepts::check(std::string_view operation, DType dtype) const {
  if (!has(dtype)) fail("{}: found {}; expected {}", operation, dtype, description);
}

}  // namespace topos::detail
