#include "core/program/signature.hpp"

#include <algorithm>

#include "core/tensor/sharding.hpp"
#include "core/tensor/view.hpp"

namespace topos::detail {

void CallSignature::add(const Tensor& tensor) {
  const Form& form = form_of(tensor);
  const Tensor& base = base_of(tensor);
  // Finding each operand among the others takes quadratic time.
  constexpr std::size_t kMostOperands = 128;
  is_complete_ =
      is_complete_ && operands_.size() < kMostOperands && !is_traced(base) && !is_symbolic(base);
  if (!is_complete_) return;

  add_all(form.dtype, form.shape, form.capacity, form.block, form.placement.has_value(),
          form.is_sharded());
  if (form.is_sharded()) {
    const Sharding sharding = Sharding::as_given(*form.placement);
    add(to_string(*form.placement));
    for (const auto& [axis, over, bounds, repeats, entries] : sharding.sharded_axes)
      add_all(axis, over, bounds, repeats, entries);
  } else if (form.placement) {
    add_all(form.placement->device().kind(), form.placement->device().index());
  }
  const View* const view = view_of(tensor);
  add(view != nullptr);
  if (view != nullptr) {
    const auto& [strides, offset, tile] = view->arrangement;
    add_all(form_of(base).shape, strides, offset, tile);
  }
  // A trace takes a tensor once, however often it is given.
  const auto is_same = [&](const Tensor* earlier) { return Handles::same(*earlier, base); };
  add(std::find_if(operands_.begin(), operands_.end(), is_same) - operands_.begin());
  operands_.push_back(&base);
}

}  // namespace topos::detail
