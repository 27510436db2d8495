// The text of devices, forms and representations.

#include "core/tensor/names.hpp"

#include <algorithm>
#include <array>

#include "core/tensor/fail.hpp"
#include "core/tensor/form.hpp"
#include "core/tensor/parse.hpp"
#include "core/upcalls.hpp"
#include "topos/representation.hpp"

namespace topos {
namespace {

constexpr std::array<std::string_view, 6> kKindNames{"reference", "cpu",   "cuda",
                                                     "hip",       "emu32", "emu64"};

constexpr std::string_view kOffline = "offline:";

DeviceId offline_device(std::string_view architecture) {
  const std::vector<std::string_view> known = detail::offline_architectures();
  const auto found = std::ranges::find(known, architecture);
  if (found == known.end()) {
    detail::fail("device: the architecture is {:?}; expected one of {}", architecture,
                 fmt::join(known, ", "));
  }
  return DeviceId(DeviceKind::offline, static_cast<int>(found - known.begin()));
}

std::string offline_name(int index) {
  const std::vector<std::string_view> known = detail::offline_architectures();
  if (index < 0 || index >= std::ssize(known)) return fmt::format("{}{}", kOffline, index);
  return fmt::format("{}{}", kOffline, known[index]);
}

}  // namespace

DeviceId DeviceId::parse(std::string_view text) {
  if (text == "auto") return detail::best_device();
  if (text.starts_with(kOffline)) return offline_device(text.substr(kOffline.size()));
  std::string_view name = text;
  bool valid = true;
  // Takes the number after `mark` off the end of the name.
  const auto suffix = [&](char mark) -> std::optional<int> {
    const std::size_t at = name.find(mark);
    if (at == std::string_view::npos) return std::nullopt;
    const std::optional<int> number = detail::parse<int>(name.substr(at + 1));
    valid = valid && number && *number >= 0;
    name = name.substr(0, at);
    return number;
  };
  const std::optional<int> rank = suffix('@');
  const int index = suffix(':').value_or(0);
  const auto* kind = std::ranges::find(kKindNames, name);
  if (!valid || kind == kKindNames.end()) {
    detail::fail("device: found {:?}; expected auto, or one of {} with an optional :N", text,
                 fmt::join(kKindNames, ", "));
  }
  const DeviceId device(static_cast<DeviceKind>(kind - kKindNames.begin()), index);
  return rank ? device.on_rank(*rank) : device;
}

DeviceId DeviceId::on_rank(int rank) const {
  if (rank < 0) detail::fail("device: the rank is {}; expected 0 or more", rank);
  DeviceId ranked = *this;
  ranked.rank_ = rank;
  return ranked;
}

std::string to_string(DeviceId device) {
  if (device.kind() == DeviceKind::offline) return offline_name(device.index());
  std::string text(kKindNames.at(static_cast<std::size_t>(device.kind())));
  if (device.index() != 0 || device.is_gpu()) text += fmt::format(":{}", device.index());
  if (const std::optional<int> rank = device.rank()) text += fmt::format("@{}", *rank);
  return text;
}

std::string Representation::id() const {
  constexpr std::array kKinds{"dense_tensor", "sparse_tensor",         "lazy_expression",
                              "symbolic",     "cover_indexed_section", "padic_scalar"};
  constexpr std::array kLayouts{"scalar",        "contiguous",       "strided",    "blocked",
                                "cover_indexed", "padic_limb_array", "padic_ball", "symbolic"};
  std::string text = kKinds.at(static_cast<std::size_t>(kind_));
  if (!placement_) return text;
  if (kind_ != Kind::cover_indexed_section)
    text += fmt::format(":{}", kLayouts.at(static_cast<std::size_t>(layout_)));
  if (layout_ == Layout::strided || layout_ == Layout::blocked)
    text += fmt::format(":[{}]", fmt::join(parameters_, ", "));
  return fmt::format("{}:{}", text, *placement_);
}

namespace detail {

std::string to_string(const Form& form) {
  if (form.is_pattern()) {
    const std::string blocks =
        form.block ? fmt::format(" in {} x {}", form.block->rows, form.block->columns) : "";
    return fmt::format("csr[{}, {}; {}{}]", form.shape[0], form.shape[1], *form.capacity, blocks);
  }
  return fmt::format("{}{}", form.dtype, form.shape);
}

std::vector<std::int64_t> coordinates_of(const Shape& shape, std::int64_t position) {
  std::vector<std::int64_t> coordinates(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    coordinates[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return coordinates;
}

std::string position_text(const Shape& shape, std::int64_t position) {
  return fmt::format("[{}]", fmt::join(coordinates_of(shape, position), ", "));
}

}  // namespace detail
}  // namespace topos
