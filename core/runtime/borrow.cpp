#include "core/runtime/borrow.hpp"

#include <cmath>

#include "core/runtime/backend.hpp"
#include "core/runtime/caller_streams.hpp"
#include "core/runtime/views.hpp"
#include "core/tensor/fail.hpp"

namespace topos {
namespace detail {
namespace {

/// Calls a function when it is destroyed.
struct Release {
  Release() = default;
  Release(const Release&) = delete;
  Release& operator=(const Release&) = delete;
  ~Release() {
    if (action) action();
  }

  std::function<void()> action;
};

void check_strides(std::string_view operation, const Shape& shape,
                   const std::vector<std::int64_t>& strides) {
  if (std::ssize(strides) != shape.rank()) {
    fail("{}: there are {} strides, but the shape {} has {} axes", operation, strides.size(), shape,
         shape.rank());
  }
  double span = 0;
  for (int axis = 0; axis < shape.rank(); ++axis)
    span += static_cast<double>(shape[axis] - 1) * std::abs(static_cast<double>(strides[axis]));
  constexpr double kWidestSpan = 0x1p56;
  if (span > kWidestSpan) {
    fail("{}: the strides [{}] stretch {} over more than 2^56 elements", operation,
         fmt::join(strides, ", "), shape);
  }
}

}  // namespace

Tensor borrowed(std::string_view operation, const void* data, DType dtype, const Shape& shape,
                BorrowOptions options) {
  if (options.strides.empty()) options.strides = Strides::row_major(shape).strides;
  check_strides(operation, shape, options.strides);
  const DeviceId device = options.device.value_or(DeviceId(DeviceKind::cpu));
  Backend& backend = backend_of(device);
  const auto release = std::make_shared<Release>();
  if (shape.elements() == 0) {
    const Tensor empty = from_bytes({}, dtype, shape);
    Tensor placed = options.device ? empty.to(device) : empty;
    release->action = std::move(options.release);
    return placed;
  }
  const auto size = static_cast<std::int64_t>(size_of(dtype));
  if (data == nullptr || reinterpret_cast<std::uintptr_t>(data) % size != 0) {
    fail("{}: the address is {}; expected one that is not null, and a multiple of {} for {}",
         operation, data, size, dtype);
  }

  // An allocation starts on the device's alignment, so the bytes that this adds are inside it.
  const Reach reach = reach_of(shape, options.strides);
  const std::byte* lowest = static_cast<const std::byte*>(data) + reach.lowest * size;
  const auto slack =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(lowest) % backend.alignment());
  const std::int64_t offset = slack / size - reach.lowest;
  const std::int64_t elements = offset + reach.highest + 1;
  // A card keeps an owner until it has finished reading, which is needless if nobody is to be told.
  const bool has_owner = options.release || !has_streams(device);
  BufferRef buffer =
      backend.borrow({has_owner ? release : nullptr, lowest - slack}, elements * size);
  if (!buffer) fail("{}: {} cannot take the caller's memory", operation, device);
  Form form{dtype, shape};
  if (options.device) form.placement = device;
  Tensor result = arranged(std::move(form), Data{options.device, std::move(buffer)}, elements,
                           {std::move(options.strides), offset});
  release->action = std::move(options.release);
  return result;
}

Lent lent(std::string_view operation, const Tensor& x) {
  const View* view = view_of(x);
  if (view != nullptr && view->arrangement.is_blocked()) return lent(operation, compacted(x));
  if (!std::holds_alternative<Data>(Handles::state(base_of(x)).content)) {
    fail("{}: the tensor is {}; expected data on one device", operation, x.representation().id());
  }
  const DeviceId device = x.placement().device();
  const std::shared_ptr<const void> base = backend_of(device).lend(buffer_on(base_of(x), device));
  if (base.use_count() == 0) fail("{}: {} has no address to give", operation, device);
  Lent loan{base, device, Strides::row_major(x.shape()).strides};
  if (view == nullptr) return loan;
  const Arrangement& arrangement = view->arrangement;
  loan.first = {
      base, static_cast<const std::byte*>(base.get()) + arrangement.offset * size_of(x.dtype())};
  if (!arrangement.is_row_major(x.shape())) loan.strides = arrangement.strides;
  return loan;
}

}  // namespace detail

Tensor borrow(const void* data, DType dtype, const Shape& shape, BorrowOptions options) {
  return detail::borrowed("borrow", data, dtype, shape, std::move(options));
}

std::shared_ptr<const void> lend(const Tensor& x) {
  const detail::View* view = detail::view_of(x);
  const bool is_in_order = view == nullptr || view->arrangement.is_row_major(x.shape());
  return detail::lent("lend", is_in_order ? x : detail::compacted(x)).first;
}

}  // namespace topos
