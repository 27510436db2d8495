#include "core/tensor/view.hpp"

namespace topos::detail {

bool Arrangement::is_row_major(const Shape& shape) const {
  if (is_blocked()) return false;
  std::int64_t expected = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

Reach reach_of(const Shape& shape, const std::vector<std::int64_t>& strides) {
  Reach reach;
  for (int axis = 0; axis < shape.rank(); ++axis)
    (strides[axis] < 0 ? reach.lowest : reach.highest) += (shape[axis] - 1) * strides[axis];
  return reach;
}

Tensor arranged(Form form, Content memory, std::int64_t elements, Arrangement arrangement) {
  for (int axis = 0; axis < std::ssize(arrangement.strides); ++axis) {
    if (form.shape[axis] == 1) arrangement.strides[axis] = 0;
  }
  if (arrangement.offset == 0 && arrangement.is_row_major(form.shape))
    return Handles::make(std::move(form), std::move(memory));
  Tensor base = Handles::make({form.dtype, {elements}, form.placement}, std::move(memory));
  return Handles::make(std::move(form),
                       std::make_shared<const View>(View{std::move(base), std::move(arrangement)}));
}

Tensor moved_to(const Tensor& tensor, DeviceId device) {
  Form form = form_of(tensor);
  form.placement = device;
  if (const View* view = view_of(tensor)) {
    const bool has_gaps =
        !view->arrangement.is_blocked() && view->base.shape().elements() > form.shape.elements();
    if (!has_gaps || is_symbolic(tensor) || tensor.placement() == device) {
      return Handles::make(std::move(form), std::make_shared<const View>(View{
                                                moved_to(view->base, device), view->arrangement}));
    }
  }
  if (is_symbolic(tensor)) return Handles::make(std::move(form), Symbolic{});
  return Handles::make(std::move(form), Data{device, buffer_on(tensor, device)});
}

}  // namespace topos::detail
