// Moves.

#include "core/ops/support.hpp"
#include "core/tensor/view.hpp"

namespace topos {

using namespace detail;

namespace {

/// Each batch element goes where the move says. A sharded batch axis stays so, if both can hold.
Tensor place_vmap(const Batched& at) {
  const Tensor& x = at.x[0];
  Form element = without_axis(form_of(x), 0);
  element.placement = at.attribute<Placement>();
  Sharding target = Sharding::of(with_first_axis(element, at.batch_size));
  if (form_of(x).is_sharded()) {
    Sharding of_batch = Sharding::of(form_of(x));
    std::erase_if(of_batch.sharded_axes,
                  [](const ShardedAxis& sharded) { return sharded.axis != 0; });
    target.add(of_batch);
  }
  return x.to(target.placement(x.shape()));
}

/// The device that has the elements of an uncommitted tensor.
DeviceId home_of(const Tensor& tensor) {
  const auto* data = std::get_if<Data>(&Handles::state(base_of(tensor)).content);
  return data != nullptr ? data->device.value_or(DeviceId(DeviceKind::cpu)) : default_device();
}

}  // namespace

/// On one device it only commits its operand. Its transpose leaves the move back to `pull_back`,
/// which takes every cotangent to where its value lies.
constexpr Primitive detail::kPlace{
    .name = "place",
    .family = Family::view,
    .takes = {1, kAnyDType, kKind<Placement>},
    .check = check_alike,
    .forms = [](const Application& at) -> std::vector<Form> {
      return {{at.x[0].dtype, at.x[0].shape, at.attribute<Placement>()}};
    },
    .jvp = linear_jvp,
    .transpose = identity_transpose,
    .vmap = place_vmap,
    .sharding = elementwise_sharding,
};

Tensor detail::placed_like(const Tensor& source, const Tensor& result) {
  if (!source.committed()) return result;
  const Placement placement = source.placement();
  return narrowed(result, source.shape() == result.shape()
                              ? placement
                              : Placement::replicated(placement.devices()));
}

Tensor detail::narrowed(const Tensor& x, const Placement& placement) {
  if (!x.committed() || x.placement().devices() != placement.devices()) return x.to(placement);
  return x.to(joined(x.placement(), placement, x.shape()).value_or(x.placement()));
}

Tensor Tensor::to(const Placement& placement) const {
  const Form& form = form_of(*this);
  const Placement target = placement.is_one_device()
                               ? placement
                               : Sharding::of(placement, form.shape).placement(form.shape);
  if (form.placement == target) return *this;
  if (is_traced(*this)) return bind(kPlace, target, {*this});
  if (target.is_one_device() && (!form.is_sharded() || is_symbolic(*this)))
    return moved_to(*this, target.device());
  if (is_symbolic(*this)) return Handles::make({form.dtype, form.shape, target}, Symbolic{});
  // An uncommitted operand would first be copied whole to every device.
  const Tensor source = committed() ? *this : to(home_of(*this));
  if (!committed()) pass_fingerprint(*this, source, target);
  Trace trace;
  return execute(trace.finish(trace.record(kPlace, target, {&source, 1}))).front();
}

}  // namespace topos
