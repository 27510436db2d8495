#include "core/ops/support.hpp"

namespace topos {

/// Commits an uncommitted variable. A program runs on one device, so nothing moves.
constexpr detail::Primitive detail::kPlace{
    .name = "place",
    .family = Family::view,
    .forms = [](const Primitive&, const Attributes& attributes,
                std::span<const Form> operands) -> std::vector<Form> {
      return {{operands[0].dtype, operands[0].shape, std::get<Placement>(attributes)}};
    },
    .jvp = linear_jvp,
    .transpose = identity_transpose,
    .vmap = elementwise_vmap,
};

Tensor Tensor::to(const Placement& target) const {
  using namespace detail;
  const Form& form = form_of(*this);
  if (form.placement == target) return *this;
  if (!is_traced(*this)) {
    return Handles::make({form.dtype, form.shape, target},
                         Data{target.device(), buffer_on(*this, target.device())});
  }
  if (form.placement) {
    fail("to: a jitted function runs on one device, here {}; move the value to {} outside it",
         *form.placement, target);
  }
  return bind(kPlace, target, {*this});
}

}  // namespace topos
