#include "backends/gpu/runtime/context.hpp"

namespace topos::detail::gpu {

Context::Context(DeviceId device_id, const Device& card)
    : id(device_id), device(card), streams(card), chain_edges(card, sizeof(std::int64_t)) {
  Submission submission(streams);
  submission.stream().fill(chain_edges.data(), 0, chain_edges.size());
  submission.wait();
}

void Context::wait_and_check(Submission& submission, const ErrorWord* error) {
  kernels::Fault fault{kernels::kNoFault};
  if (error != nullptr && !error->is_clear) {
    submission.stream().download(&fault, submission.use(*error->word), sizeof(fault));
  }
  submission.wait();
  if (fault.word != kernels::kNoFault) conditions.raise(fault);
  if (error != nullptr) error->is_clear = true;
}

}  // namespace topos::detail::gpu
