#include "core/program/signature.hpp"

#include <algorithm>

#include "core/tensor/view.hpp"

namespace topos::detail {

void CallSignature::add(const Tensor& tensor) {
  const Form& form = form_of(tensor);
  const Tensor& base = base_of(tensor);
  const Content& content = Handles::state(base).content;
  is_complete_ =
      is_complete_ && !form.is_sharded() &&
      (std::holds_alternative<Data>(content) || std::holds_alternative<PatternRef>(content));
  if (!is_complete_) return;

  add(form.dtype);
  add(form.shape);
  add(form.capacity);
  add(form.block);
  add(form.placement.has_value());
  if (form.placement) {
    add(form.placement->device().kind());
    add(form.placement->device().index());
  }
  const View* const view = view_of(tensor);
  add(view != nullptr);
  if (view != nullptr) {
    add(form_of(base).shape);
    add(view->arrangement.strides);
    add(view->arrangement.offset);
    add(view->arrangement.tile);
  }
  // A trace takes a tensor once, however often it is given.
  const auto is_same = [&](const Tensor* earlier) { return Handles::same(*earlier, base); };
  add(std::find_if(operands_.begin(), operands_.end(), is_same) - operands_.begin());
  operands_.push_back(&base);
}

}  // namespace topos::detail
