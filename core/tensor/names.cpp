// The text of devices, placements, forms and representations.

#include "core/tensor/names.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/tensor/fail.hpp"
#include "core/tensor/form.hpp"
#include "topos/representation.hpp"

namespace topos {
namespace {

constexpr std::array<std::string_view, 6> kKindNames{"reference", "cpu",   "cuda",
                                                     "hip",       "emu32", "emu64"};

}  // namespace

DeviceId DeviceId::parse(std::string_view text) {
  if (text == "auto") return detail::best_device();
  const std::size_t colon = std::min(text.find(':'), text.size());
  const auto* name = std::ranges::find(kKindNames, text.substr(0, colon));
  int index = 0;
  bool valid = name != kKindNames.end();
  if (valid && colon < text.size()) {
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + colon + 1, last, index);
    valid = error == std::errc{} && end == last && index >= 0;
  }
  if (!valid) {
    detail::fail("device: found {:?}; expected auto, or one of {} with an optional :N", text,
                 fmt::join(kKindNames, ", "));
  }
  return DeviceId(static_cast<DeviceKind>(name - kKindNames.begin()), index);
}

std::string to_string(DeviceId device) {
  const std::string_view name = kKindNames.at(static_cast<std::size_t>(device.kind()));
  if (device.index() == 0 && !device.is_gpu()) return std::string(name);
  return fmt::format("{}:{}", name, device.index());
}

std::string to_string(const Placement& placement) { return to_string(placement.device()); }

std::string Representation::id() const {
  if (kind_ == Kind::lazy_expression) return "lazy_expression";
  return fmt::format("{}:{}:{}", kind_ == Kind::dense_tensor ? "dense_tensor" : "sparse_tensor",
                     layout_ == Layout::scalar ? "scalar" : "contiguous", *placement_);
}

namespace detail {

std::string to_string(const Form& form) {
  if (form.is_pattern()) {
    return fmt::format("csr[{}, {}; {}]", form.shape[0], form.shape[1], *form.capacity);
  }
  return fmt::format("{}{}", form.dtype, form.shape);
}

std::string position_text(const Shape& shape, std::int64_t position) {
  std::vector<std::int64_t> coordinates(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    coordinates[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return fmt::format("[{}]", fmt::join(coordinates, ", "));
}

}  // namespace detail
}  // namespace topos
