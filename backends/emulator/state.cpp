#include "backends/emulator/state.hpp"

#include <array>

#include "backends/emulator/devices.hpp"
#include "backends/gpu/driver/plugin.hpp"

namespace topos::plugin {

/// Never destroyed: destructors of statics may still free device memory.
Device& state(int device) {
  static auto* const devices = new std::array<Device, kDeviceCount>;
  return devices->at(device);
}

bool spoil_capture(const char* call) {
  if (capturing != nullptr) {
    capturing->capture->forbidden = call;
  }
  return capturing != nullptr;
}

void forbid_in_capture(const char* call) {
  if (spoil_capture(call)) {
    fail("{} is not allowed while a graph is being captured", call);
  }
}

void ruin_captures(int device) {
  for (abi::Stream* stream : state(device).capturing_streams) stream->is_ruined = true;
}

void refuse_if_ruined(const abi::Stream* stream) {
  if (stream->is_ruined) fail("another thread has spoiled a capture of the stream");
}

void enqueue(abi::Stream* stream, Operation operation) {
  refuse_if_ruined(stream);
  if (stream->capture) {
    stream->capture->operations.push_back(std::move(operation));
  } else {
    stream->queue->push(std::move(operation));
  }
}

void require_device_memory(int device, const char* role, const void* address, std::size_t bytes) {
  if (!state(device).memory.holds(address, bytes)) {
    fail("the {} bytes of {} are not within one allocation on the device", bytes, role);
  }
}

}  // namespace topos::plugin
