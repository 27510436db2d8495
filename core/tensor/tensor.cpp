#include "topos/tensor.hpp"

#include <algorithm>
#include <cstring>

#include "core/tensor/dispatch.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/view.hpp"
#include "kernels/math/cast.hpp"

namespace topos {

using detail::fail;
using detail::form_of;

namespace detail {

Tensor Handles::make(Form form, Content content) {
  auto state = std::make_shared<TensorState>();
  state->form = std::move(form);
  state->content = std::move(content);
  Tensor tensor;
  tensor.state_ = std::move(state);
  return tensor;
}

const TensorState& Handles::state(const Tensor& tensor) {
  if (empty(tensor)) fail("tensor: it holds nothing; it was default-constructed or moved from");
  return *tensor.state_;
}

}  // namespace detail

DType Tensor::dtype() const { return form_of(*this).dtype; }
bool Tensor::committed() const { return form_of(*this).placement.has_value(); }

const Shape& Tensor::shape() const {
  const detail::TensorState& state = detail::Handles::state(*this);
  const auto* variable = std::get_if<detail::Variable>(&state.content);
  if (variable != nullptr && variable->pattern && !state.form.is_pattern())
    variable->pattern->is_counted = true;
  return state.form.shape;
}

Placement Tensor::placement() const {
  return committed() ? *form_of(*this).placement : default_device();
}

Representation Tensor::representation() const {
  using Kind = Representation::Kind;
  if (detail::is_traced(*this)) return Representation(Kind::lazy_expression);
  if (detail::is_symbolic(*this)) return Representation(Kind::symbolic);
  const detail::View* view = detail::view_of(*this);
  if (view == nullptr || view->arrangement.is_row_major(shape()))
    return {Kind::dense_tensor, rank() == 0 ? Layout::scalar : Layout::contiguous, placement()};
  const detail::Arrangement& arrangement = view->arrangement;
  if (arrangement.is_blocked())
    return {Kind::dense_tensor, Layout::blocked, placement(), arrangement.tile};
  return {Kind::dense_tensor, Layout::strided, placement(), arrangement.strides};
}

void Tensor::read(const char* operation, DType wanted, std::span<std::byte> into) const {
  const detail::Form& form = form_of(*this);
  if (form.dtype != wanted) {
    fail("{}: the tensor is {}, but {} was asked for; cast it first", operation, form, wanted);
  }
  if (form.bytes() != into.size()) {
    fail("{}: the tensor is {}; expected exactly one element", operation, form);
  }
  const auto buffer = detail::host_buffer(*this);
  std::copy_n(buffer->data(), into.size(), into.data());
}

std::vector<std::byte> Tensor::to_bytes() const {
  const auto buffer = detail::host_buffer(*this);
  std::vector<std::byte> bytes(buffer->bytes());
  const std::int64_t elements = shape().elements();
  const detail::IeeeMode mode;
  detail::dispatch(dtype(), [&]<class T>(T) {
    for (std::int64_t i = 0; i < elements; ++i) {
      const T element = math::canonical(buffer->data<T>()[i]);
      std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
    }
  });
  return bytes;
}

Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape) {
  const std::size_t size = size_of(dtype);
  if (bytes.size() != shape.elements() * size) {
    fail("tensor: found {} values ({} bytes), but {}{} has {}", bytes.size() / size, bytes.size(),
         dtype, shape, shape.elements());
  }
  auto buffer = std::make_shared<detail::HostBuffer>(bytes.size());
  if (dtype == DType::boolean) {
    std::ranges::transform(bytes, buffer->data<bool>(), [](auto b) { return b != std::byte{0}; });
  } else {
    std::ranges::copy(bytes, buffer->data());
  }
  return detail::host_tensor(dtype, shape, std::move(buffer));
}

}  // namespace topos
