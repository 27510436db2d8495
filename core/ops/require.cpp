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
    .jvp = zero_jvp,
    .vmap = elementwise_vmap,
};

}  // namespace

void detail::fail_require(const Message& message, const Shape& shape, std::int64_t position,
                          std::int64_t index) {
  const bool of_indices = !message.operation.empty();
  const std::string place = shape.rank() == 0
                                ? ""
                                : fmt::format(" ({}at {} of {})", of_indices ? "" : "false ",
                                              position_text(shape, position), shape);
  if (!of_indices) fail<RequireError>("require: {}{}", message.text, place);
  fail<RequireError>("{}: the index {}{} is out of range; {}", message.operation, index, place,
                     message.text);
}

void detail::require_indices(std::string_view operation, const Tensor& inside,
                             const Tensor& indices, std::int64_t length) {
  const std::string expected =
      length == 0 ? "the axis is empty" : fmt::format("expected 0 to {}", length - 1);
  bind_all(kRequire, Message{expected, std::string(operation)}, std::array{inside, indices});
}

void require(const Tensor& condition, std::string_view message) {
  kBooleans.check("require", condition.dtype());
  bind_all(kRequire, Message{std::string(message)}, {&condition, 1});
}

}  // namespace topos
