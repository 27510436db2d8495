#include "backends/gpu/runtime/context.hpp"

namespace topos::detail::gpu {

Context::Context(DeviceId device_id, const Device& card)
    : id(device_id), device(card), streams(card), chain_edges(card, sizeof(std::int64_t)) {
  Submission submission(streams);
  submission.stream().fill(chain_edges.data(), 0, chain_edges.size());
  submission.wait();
}

void Context::wait_and_check(Submission& submission, const ErrorWord* error) {
  std::uint64_t word = kernels::kNoFault;
  if (error != nullptr && !error->is_clear) {
    submission.stream().download(&word, submission.use(*error->word), sizeof(word));
  }
  submission.wait();
  if (word != kernels::kNoFault) conditions.raise(word);
  if (error != nullptr) error->is_clear = true;
}

}  // namespace topos::detail::gpu
