#include "backends/cpu/host_backend.hpp"

#include <algorithm>

#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {

BufferRef HostBackend::resized(const BufferRef& buffer, std::size_t bytes) {
  auto copy = std::make_shared<HostBuffer>(bytes);
  std::byte* end = std::copy_n(host_data(*buffer), std::min(bytes, buffer->bytes()), copy->data());
  std::fill(end, copy->data() + bytes, std::byte{0});
  return copy;
}

BufferRef HostBackend::window(const BufferRef& buffer, std::size_t offset, std::size_t bytes) {
  return std::make_shared<HostBuffer>(
      static_cast<const HostBuffer&>(*buffer).holder(buffer, offset), bytes,
      buffer->origin_of_part());
}

BufferRef HostBackend::borrow(const std::shared_ptr<const void>& memory, std::size_t bytes) {
  return std::make_shared<HostBuffer>(memory, bytes, Buffer::Origin::borrowed);
}

std::shared_ptr<const void> HostBackend::lend(const BufferRef& buffer) {
  return {buffer, host_data(*buffer)};
}

std::vector<Argument> host_constants(const ClosedProgram& closed) {
  return map_to_vector(closed.constants, [](const Tensor& constant) -> Argument {
    if (form_of(constant).is_pattern()) return pattern_of(constant);
    return BufferRef(host_buffer(constant));
  });
}

DeviceCounters HostBackend::counters() {
  return {.launches = work_.launches,
          .allocations = HostBuffer::allocations(),
          .executed_edges = work_.executed_edges,
          .live_bytes = HostBuffer::live_bytes(),
          .peak_bytes = HostBuffer::take_peak_bytes()};
}

}  // namespace topos::detail
