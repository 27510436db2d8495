#include "core/ops/support.hpp"
#include "core/tensor/names.hpp"

namespace topos {

using namespace detail;

namespace {

constexpr Primitive kRequire{
    .name = "require",
    .family = Family::require,
    .forms = [](const Primitive&, const Attributes&, std::span<const Form>) -> std::vector<Form> {
      return {};
    },
};

}  // namespace

void detail::fail_require(const std::string& message, const Shape& shape, std::int64_t position) {
  if (shape.rank() == 0) fail<RequireError>("require: {}", message);
  fail<RequireError>("require: {} (false at {} of {})", message, position_text(shape, position),
                     shape);
}

void require(const Tensor& condition, std::string_view message) {
  kBooleans.check("require", condition.dtype());
  bind_all(kRequire, Message{std::string(message)}, {&condition, 1});
}

}  // namespace topos
