#include <bit>

#include "core/ops/support.hpp"
#include "core/tensor/names.hpp"

namespace topos {

using namespace detail;

namespace {

void check_require(const Application& at) {
  const auto& message = at.attribute<Message>();
  const bool has_indices = !message.operation.empty();
  expect(at.x.size() == (has_indices ? 2 : 1), has_indices ? "2 operands" : "1 operand");
  expect_dense(at.x);
  expect(!has_indices || same_type(at.x[1], {DType::i64, at.x[0].shape}), "an i64 for each bool");
  expect(!message.of_sources ||
             (has_indices && at.x[0].shape.rank() > 0 && message.text.ends_with('\n')),
         "an axis of sources, and whole lines about them");
}

[[noreturn]] void fail_source(std::string_view declarations, const Shape& shape,
                              std::int64_t position, std::int64_t index) {
  for (std::int64_t line = index >> 32; line > 0 && !declarations.empty(); --line)
    declarations.remove_prefix(declarations.find('\n') + 1);
  const Shape records = with_axis(shape, shape.rank() - 1, {});
  const std::int64_t record = position / shape[-1];
  fail<RequireError>("circuit: source {} of record {} is {}; its declared range is {}",
                     position % shape[-1],
                     records.rank() > 1 ? position_text(records, record) : fmt::to_string(record),
                     std::bit_cast<float>(static_cast<std::uint32_t>(index)),
                     declarations.substr(0, declarations.find('\n')));
}

}  // namespace

constexpr Primitive detail::kRequire{
    .name = "require",
    .family = Family::require,
    .takes = {kAnyArity, kBooleans, kKind<Message>},
    .check = check_require,
    .forms = no_forms,
    .jvp = zero_jvp,
    .vmap = elementwise_vmap,
    .sharding = elementwise_sharding,
};

void detail::fail_require(const Message& message, const Shape& shape, std::int64_t position,
                          std::int64_t index) {
  if (!message.whole.empty()) {
    const std::vector<std::int64_t> strides = Strides::row_major(message.whole).strides;
    std::int64_t in_whole = 0;
    for (int axis = shape.rank() - 1; axis >= 0; position /= shape[axis--])
      in_whole += (message.origin[axis] + position % shape[axis]) * strides[axis];
    Message of_whole = message;
    of_whole.whole.clear();
    fail_require(of_whole, message.whole, in_whole, index);
  }
  if (message.of_sources) fail_source(message.text, shape, position, index);
  if (!message.subject.empty()) {
    const std::string element =
        shape.rank() == 1 ? std::to_string(position) : position_text(shape, position);
    fail<RequireError>("{}: {} {}{}; {}", message.operation, message.subject, index,
                       shape.rank() == 0 ? "" : " in batch element " + element, message.text);
  }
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

void detail::require_scalar(Message message, const Tensor& holds, const Tensor& value) {
  bind_all(kRequire, std::move(message), std::array{holds, value});
}

void require(const Tensor& condition, std::string_view message) {
  kRequire.takes.dtypes.check("require", condition.dtype());
  bind_all(kRequire, Message{std::string(message)}, {&condition, 1});
}

}  // namespace topos
