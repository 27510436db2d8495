#include "core/control/held_elements.hpp"

namespace topos::detail {

Tensors with_elements_held(const ProgramRef& body, TensorSpan arguments, const Flags& mapped,
                           const Batch& batch, const Tensor& running) {
  const Tensor numbers = iota(batch.size);
  const Tensor first = min(where(running, numbers, batch.size - 1));
  const auto held = [&](const Tensor& value) {
    return where_running(running, value, pick(detach(value), first));
  };

  Tensors copies = chain(arguments);
  for (std::size_t i = 0; i < copies.size(); ++i) {
    if (mapped[i]) copies[i] = held(copies[i]);
  }
  // An element that an outer construct holds follows the one that it copies, and stays unchecked.
  Batch inner = batch;
  inner.held = batch.held ? Batch::Held{running & batch.held->running, held(batch.held->source)}
                          : Batch::Held{running, where(running, numbers, first)};
  return batch.broadcast(batch_program({body}, copies, mapped, inner));
}

Tensor where_running(const Tensor& running, const Tensor& value, const Tensor& other) {
  return where(along_axis(running, 0, value.rank()), value, other);
}

}  // namespace topos::detail
