#include "core/ops/support.hpp"

namespace topos {
namespace detail {
namespace {

std::vector<Form> retyped(const Application& at) {
  return {{at.attribute<ToDType>().dtype, at.x[0].shape}};
}

void check_cast(const Application& at) {
  expect(at.attribute<ToDType>().dtype != at.x[0].dtype, "another dtype than the operand's");
}

void check_bitcast(const Application& at) {
  check_cast(at);
  const DType to = at.attribute<ToDType>().dtype;
  expect(size_of(at.x[0].dtype) == size_of(to) && to != DType::boolean, "numbers of one size");
}

}  // namespace

constexpr Primitive kCast{
    .name = "cast",
    .family = Family::elementwise,
    .takes = {1, kAnyDType, kKind<ToDType>},
    .check = check_cast,
    .forms = retyped,
    .jvp = linear_jvp,
    .transpose =
        [](const Transposing& at, std::size_t, const Tensor& dy) {
          if (!is_floating(at.forms[0].dtype)) at.fail_nonlinear();
          return cast(dy, at.forms[0].dtype);
        },
    .vmap = elementwise_vmap,
    .sharding = elementwise_sharding,
};

constexpr Primitive kBitcast{
    .name = "bitcast",
    .family = Family::elementwise,
    .takes = {1, kNumbers, kKind<ToDType>},
    .check = check_bitcast,
    .forms = retyped,
    .jvp = zero_jvp,
    .vmap = elementwise_vmap,
    .sharding = elementwise_sharding,
};

}  // namespace detail

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return detail::as_one_operation(
      {"cast", x, dtype}, [&] { return detail::bind(detail::kCast, detail::ToDType{dtype}, {x}); });
}

Tensor bitcast(const Tensor& x, DType dtype) {
  detail::kBitcast.takes.dtypes.check("bitcast", x.dtype());
  detail::kBitcast.takes.dtypes.check("bitcast", dtype);
  if (size_of(x.dtype()) != size_of(dtype)) {
    detail::fail("bitcast: {} has {} bytes, but {} has {}", x.dtype(), size_of(x.dtype()), dtype,
                 size_of(dtype));
  }
  if (x.dtype() == dtype) return x;
  return detail::bind(detail::kBitcast, detail::ToDType{dtype}, {x});
}

}  // namespace topos
