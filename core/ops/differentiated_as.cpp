#include "core/ops/differentiated_as.hpp"

#include "core/ops/support.hpp"

namespace topos::detail {

/// As a call without a body, it gives way to its first operand before a backend sees it.
constexpr Primitive kDifferentiatedAs{
    .name = "stand_in",
    .family = Family::call,
    .takes = {2},
    .check = check_alike,
    .forms = like_first,
    .jvp = [](const Evaluated&, Tangents dx) { return dx[1]; },
    .transpose = [](const Transposing&, std::size_t operand,
                    const Tensor& dy) { return operand == 1 ? dy : Tensor(); },
    .vmap = elementwise_vmap,
    .sharding = elementwise_sharding,
};

Tensor differentiated_as(const Tensor& value, const Tensor& formula) {
  return bind(kDifferentiatedAs, {}, {value, formula});
}

}  // namespace topos::detail
