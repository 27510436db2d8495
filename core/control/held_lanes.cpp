#include "core/control/held_lanes.hpp"

namespace topos::detail {

Tensors with_lanes_held(const ProgramRef& body, TensorSpan arguments, const Flags& mapped,
                        const Lanes& lanes, const Tensor& running) {
  const Tensor numbers = iota(lanes.count);
  const Tensor first = min(where(running, numbers, lanes.count - 1));
  const auto held = [&](const Tensor& value) {
    return in_running_lanes(running, value, take(detach(value), first, 0, OutOfRange::clamp));
  };

  Tensors copies = chain(arguments);
  for (std::size_t i = 0; i < copies.size(); ++i) {
    if (mapped[i]) copies[i] = held(copies[i]);
  }
  // A lane that an outer construct holds follows the lane that it copies, and stays unchecked.
  Lanes inner = lanes;
  inner.held = lanes.held ? Lanes::Held{running & lanes.held->running, held(lanes.held->source)}
                          : Lanes::Held{running, where(running, numbers, first)};
  return lanes.broadcast(batch({body}, copies, mapped, inner));
}

Tensor in_running_lanes(const Tensor& running, const Tensor& value, const Tensor& other) {
  return where(along_axis(running, 0, value.rank()), value, other);
}

}  // namespace topos::detail
