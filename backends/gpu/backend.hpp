#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/runtime/context.hpp"
#include "backends/gpu/runtime/pattern_builder.hpp"
#include "core/runtime/backend.hpp"

namespace topos::detail::gpu {

/// A card of either vendor, or an emulated one.
class GpuBackend final : public Backend {
 public:
  GpuBackend(DeviceId id, const Device& device) : context_(id, device) {}

  BufferRef upload(const HostBufferRef& buffer) override;
  HostBufferRef download(const BufferRef& buffer) override;
  BufferRef resized(const BufferRef& buffer, std::size_t bytes) override;
  std::size_t alignment() const override { return kBufferAlignment; }
  BufferRef window(const BufferRef& buffer, std::size_t offset, std::size_t bytes) override;
  BufferRef borrow(const std::shared_ptr<const void>& memory, std::size_t bytes) override;
  std::shared_ptr<const void> lend(const BufferRef& buffer) override;
  std::unique_ptr<Executable> compile(const ClosedProgram& closed, Numerics numerics) override;
  PatternBuilder* pattern_builder() override { return &pattern_builder_; }
  void synchronize() override { context_.streams.synchronize(); }
  void throw_unread_fault() override { context_.throw_unread_fault(); }
  DeviceCounters counters() override;

  /// What `compile` schedules for.
  Target target(Numerics numerics) const;
  Context& context() { return context_; }

 private:
  Context context_;
  GpuPatternBuilder pattern_builder_{context_};
};

// The BackendFamily of cuda, hip, emu32 and emu64.
std::vector<DeviceInfo> list_devices(DeviceKind kind);
std::unique_ptr<Backend> open_device(DeviceId id);

bool has_card(DeviceKind kind);
const LinkMaker* link_maker(DeviceKind kind);

}  // namespace topos::detail::gpu
