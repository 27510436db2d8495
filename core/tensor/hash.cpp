#include "core/tensor/hash.hpp"

#include <array>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/tensor/locks.hpp"
#include "core/tensor/view.hpp"

namespace topos::detail {
namespace {

struct PatternHash {
  std::uint64_t value;
};

std::uint64_t hash_of_elements(const Tensor& tensor) {
  if (const auto* shards = std::get_if<Shards>(&Handles::state(tensor).content)) {
    std::uint64_t hash = 0;
    for (const Tensor& part : shards->parts)
      hash = chained(hash, Handles::empty(part) ? 0 : hash_of_content(part));
    return hash;
  }
  if (is_symbolic(tensor)) return 0;
  const HostBufferRef buffer = host_buffer(tensor);
  return hash_of({buffer->data<char>(), form_of(tensor).bytes()});
}

}  // namespace

std::uint64_t hash_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::uint64_t chained(std::uint64_t first, std::uint64_t second) {
  return hash_of(bytes_in(std::array{first, second}));
}

std::uint64_t hash_of_pattern(const Pattern& pattern) {
  if (pattern.blocks()) return hash_of_pattern(*pattern.blocks());
  const auto make = [&] {
    return std::make_shared<const PatternHash>(PatternHash{
        chained(hash_of(bytes_in(pattern.offsets())), hash_of(bytes_in(pattern.columns())))});
  };
  return pattern.derived<PatternHash>(DeviceId(DeviceKind::cpu), make).value;
}

std::uint64_t hash_of_content(const Tensor& tensor) {
  const TensorState& state = Handles::state(tensor);
  if (state.form.is_pattern()) return hash_of_pattern(*pattern_of(tensor));
  {
    const Lock lock(state.mutex);
    if (state.content_hash) return *state.content_hash;
  }
  const std::uint64_t hash = hash_of_elements(tensor);
  const Lock lock(state.mutex);
  return state.content_hash.emplace(hash);
}

}  // namespace topos::detail
