// Tensors that lie on a set of devices, and their parts.

#include <algorithm>

#include "core/shard/agreement.hpp"
#include "core/shard/device_program.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/sharding.hpp"

namespace topos {

using namespace detail;

namespace {

const Shards& shards_of(std::string_view operation, const Tensor& tensor) {
  const auto* shards = std::get_if<Shards>(&Handles::state(tensor).content);
  if (shards == nullptr) {
    fail("{}: a {} value ({}) has no elements", operation,
         is_traced(tensor) ? "traced" : "symbolic", form_of(tensor));
  }
  return *shards;
}

}  // namespace

Tensor detail::part_on(const Tensor& tensor, DeviceId device) {
  const Form& form = form_of(tensor);
  if (!form.is_sharded()) return !form.placement || form.placement == device ? tensor : Tensor();
  const DeviceSet devices = form.placement->devices();
  const auto position = std::ranges::find(devices, device);
  return position == devices.end() ? Tensor()
                                   : shards_of("jit", tensor).parts[position - devices.begin()];
}

Tensor detail::gathered(const Tensor& tensor) {
  if (Sharding::as_given(tensor.placement()).sharded_axes.empty()) {
    if (const std::vector<Tensor> copies = parts(tensor); !copies.empty()) return copies.front();
  }
  return tensor.to(DeviceId(DeviceKind::cpu));
}

std::vector<Tensor> parts(const Tensor& x) {
  if (!form_of(x).is_sharded()) return {x};
  std::vector<Tensor> local = shards_of("parts", x).parts;
  std::erase_if(local, Handles::empty);
  return local;
}

Tensor from_parts(const std::vector<Tensor>& parts, const Shape& shape,
                  const Placement& placement) {
  const Sharding sharding = Sharding::of(placement, shape);
  const DeviceSet& devices = sharding.devices();
  const auto here = std::ranges::count_if(devices, is_local);
  if (std::ssize(parts) != here || here == 0) {
    fail("from_parts: there are {} parts, but this process has {} of the devices of {}",
         parts.size(), here, placement);
  }
  Shards shards{std::vector<Tensor>(devices.size())};
  const DType dtype = parts.front().dtype();
  auto part = parts.begin();
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (!is_local(devices[i])) continue;
    if (is_traced(*part)) fail("from_parts: a part is a traced value; call it outside jit");
    if (const Form shard{dtype, sharding.local_shape(shape, i)};
        part->dtype() != dtype || part->shape() != shard.shape) {
      fail("from_parts: the part for {} is {}; expected {}", devices[i], form_of(*part), shard);
    }
    shards.parts[i] = part++->to(devices[i].local());
  }
  check_replicas(sharding, shards.parts);
  const Form form{dtype, shape, sharding.placement(shape)};
  return form.is_sharded() ? Handles::make(form, std::move(shards)) : shards.parts.front();
}

}  // namespace topos
