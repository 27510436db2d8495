#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/tensor/fail.hpp"
#include "core/tensor/state.hpp"

namespace topos {

std::string digest(const std::vector<Tensor>& tensors) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (const Tensor& tensor : tensors) {
    // The form's text fixes how many bytes follow, so two lists never give one stream.
    const std::string form = to_string(detail::form_of(tensor));
    const std::vector<std::byte> bytes = tensor.to_bytes();
    XXH3_128bits_update(&state, form.data(), form.size());
    XXH3_128bits_update(&state, bytes.data(), bytes.size());
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace topos
