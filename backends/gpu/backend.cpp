#include "backends/gpu/backend.hpp"

#include <algorithm>

#include "backends/gpu/driver/cards.hpp"
#include "backends/gpu/runtime/executable.hpp"
#include "core/runtime/devices.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail::gpu {
namespace {

const DeviceList& driver_devices(DeviceKind kind) {
  if (kind == DeviceKind::cuda) return find_devices(DriverKind::cuda);
  return find_devices(kind == DeviceKind::hip ? DriverKind::hip : DriverKind::emulator);
}

/// The devices of one kind, in the order of their indices. Each emulated card is its own kind.
std::vector<const Device*> devices_of(DeviceKind kind) {
  const DeviceId first(kind);
  std::vector<const Device*> found;
  for (const Device& device : driver_devices(kind).devices) {
    if (first.is_gpu() || device.id == to_string(first)) found.push_back(&device);
  }
  return found;
}

/// Every kernel is compiled at run time, so a card that its compiler cannot serve is absent.
DeviceInfo info_of(DeviceId id, const Device& device) {
  const auto unusable = [&](std::string_view reason) {
    return DeviceInfo{id, false, fmt::format("{} cannot be used: {}", device.name, reason)};
  };
  if (const auto reason = device.driver->why_no_code_for(device.architecture))
    return unusable(*reason);
  try {
    return {id, true, device.name,
            fmt::format("{}, driver {}, runtime {}, {}", device.architecture, device.driver_version,
                        device.runtime_version, device.driver->compiler_version())};
  } catch (const DeviceError& error) {
    return unusable(error.what());
  }
}

}  // namespace

BufferRef GpuBackend::upload(const HostBufferRef& buffer) {
  return Submission(context_.streams).upload({buffer->data(), buffer->bytes()});
}

HostBufferRef GpuBackend::download(const BufferRef& buffer) {
  const DeviceBuffer& source = on_device(buffer);
  auto copy = std::make_shared<HostBuffer>(source.bytes());
  Submission submission(context_.streams);
  const std::byte* from = submission.use(source);
  if (source.bytes() > 0) submission.stream().download(copy->data(), from, source.bytes());
  context_.wait_and_check(submission, source.error.get());
  return copy;
}

BufferRef GpuBackend::resized(const BufferRef& buffer, std::size_t bytes) {
  const DeviceBuffer& source = on_device(buffer);
  Submission submission(context_.streams);
  auto copy = submission.allocate(bytes);
  const std::size_t kept = std::min(bytes, source.bytes());
  if (kept > 0) submission.stream().copy(copy->data(), submission.use(source), kept);
  if (bytes > kept) submission.stream().fill(copy->data() + kept, 0, bytes - kept);
  copy->error = source.error;
  return copy;
}

BufferRef GpuBackend::window(const BufferRef& buffer, std::size_t offset, std::size_t bytes) {
  return std::make_shared<DeviceBuffer>(std::static_pointer_cast<const DeviceBuffer>(buffer),
                                        offset, bytes);
}

std::unique_ptr<Executable> GpuBackend::compile(const ClosedProgram& closed, Numerics numerics) {
  context_.device.refuse_if_inherited();
  const auto compile_for = [&](const Target& chosen) {
    return std::make_unique<GpuExecutable>(context_, make_schedule(closed, chosen),
                                           closed.constants);
  };
  Target tuned = target(numerics);
  try {
    return compile_for(tuned);
  } catch (const NotCached&) {
    // An offline device may have compiled it for another card of this architecture.
    const abi::KnownCard* card = abi::known_card(context_.device.architecture);
    if (card == nullptr) throw;
    tuned.limits = card->limits();
    return compile_for(tuned);
  }
}

Target GpuBackend::target(Numerics numerics) const {
  const Device& device = context_.device;
  if (numerics == Numerics::exact) return {device.limits};
  return {.limits = device.limits,
          .uses_vendor = !device.driver->why_no_spmm(),
          .dense_workspace =
              [&device](const DenseShape& shape) { return Dense(device, shape).workspace_bytes(); },
          .allows_tf32 = numerics == Numerics::tf32};
}

DeviceCounters GpuBackend::counters() {
  Submission submission(context_.streams);
  const std::int64_t chain_edges = context_.read_chain_edges(submission);
  const Pool& pool = context_.streams.pool();
  return {.launches = context_.launches,
          .compilations = context_.compilations,
          .allocations = pool.allocations(),
          .executed_edges = chain_edges + context_.product_edges,
          .live_bytes = pool.live_bytes(),
          .peak_bytes = pool.take_peak_bytes()};
}

std::vector<DeviceInfo> list_devices(DeviceKind kind) {
  std::vector<DeviceInfo> list;
  for (const Device* device : devices_of(kind))
    list.push_back(info_of(DeviceId(kind, static_cast<int>(list.size())), *device));
  if (list.empty()) return {{DeviceId(kind), false, driver_devices(kind).absence}};
  return list;
}

std::unique_ptr<Backend> open_device(DeviceId id) {
  const std::vector<const Device*> devices = devices_of(id.kind());
  if (devices.empty()) {
    fail<DeviceError>("{} is absent: {}", id, driver_devices(id.kind()).absence);
  }
  if (id.index() >= std::ssize(devices)) {
    fail<DeviceError>("{} is absent: the last of its kind is {}", id, devices.back()->id);
  }
  const Device& device = *devices[id.index()];
  device.refuse_if_inherited();
  if (const DeviceInfo info = info_of(id, device); !info.present)
    fail<DeviceError>("{} is absent: {}", id, info.description);
  return std::make_unique<GpuBackend>(id, device);
}

}  // namespace topos::detail::gpu

bool topos::detail::gpu::has_card(DeviceKind kind) { return driver_devices(kind).has_card; }
