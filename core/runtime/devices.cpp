// Finds and opens devices, and moves data between them.

#include "core/runtime/devices.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "core/runtime/backend.hpp"
#include "core/runtime/caller_streams.hpp"
#include "core/runtime/launcher.hpp"
#include "core/runtime/views.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/locks.hpp"

namespace topos {
namespace detail {
namespace {

class Registry {
 public:
  const std::vector<DeviceInfo>& list(DeviceKind kind) {
    const Lock lock(mutex_);
    auto known = lists_.find(kind);
    if (known == lists_.end()) known = lists_.emplace(kind, family_of(kind).list(kind)).first;
    return known->second;
  }

  Backend& open(DeviceId device) {
    const Lock lock(mutex_);
    std::unique_ptr<Backend>& backend = open_[{device.kind(), device.index()}];
    if (!backend) backend = family_of(device.kind()).open(device);
    return *backend;
  }

  void warn_of_unusable_cards(DeviceKind kind) {
    const Lock lock(mutex_);
    if (!warned_of_.insert(kind).second || !family_of(kind).has_card(kind)) return;
    for (const DeviceInfo& card : list(kind)) {
      if (card.present) continue;
      fmt::print(stderr, "topos: warning: `auto` passes over {}: {}\n", card.id, card.description);
    }
  }

 private:
  std::recursive_mutex mutex_;
  std::map<DeviceKind, std::vector<DeviceInfo>> lists_;
  std::map<std::pair<DeviceKind, int>, std::unique_ptr<Backend>> open_;
  std::set<DeviceKind> warned_of_;
};

/// Never destroyed: tensors may outlive `main`, and vendors' runtimes shut down in their own order.
Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

const Data& data_of(const Tensor& tensor) {
  const TensorState& state = Handles::state(tensor);
  if (const auto* data = std::get_if<Data>(&state.content)) return *data;
  if (is_symbolic(tensor)) {
    fail(
        "read: a symbolic tensor ({}) has no elements; it can be an operand or an argument, but "
        "cannot be read, or captured by a function that is compiled",
        state.form);
  }
  fail(
      "read: a traced value ({}) has no elements; return it from the jitted function and read it "
      "there",
      state.form);
}

}  // namespace

const BackendFamily& family_of(DeviceKind kind) {
  return *std::ranges::find(backends(), kind, &BackendFamily::kind);
}

Backend& backend_of(DeviceId device) {
  // A backend lasts until the process ends, and most threads ask for the same one again and again.
  thread_local constinit std::pair<DeviceKind, int> last_device{};
  thread_local constinit Backend* last = nullptr;
  const std::pair wanted{device.kind(), device.index()};
  if (last == nullptr || wanted != last_device) {
    last = &registry().open(device);
    last_device = wanted;
  }
  return *last;
}

PatternBuilder* pattern_builder_of(DeviceId device) { return backend_of(device).pattern_builder(); }

std::optional<DeviceId> own_card(DeviceKind kind) {
  std::vector<DeviceId> cards;
  for (const DeviceInfo& card : registry().list(kind)) {
    if (card.present) cards.push_back(card.id);
  }
  if (cards.empty()) return std::nullopt;
  return cards[rank_on_machine() % cards.size()];
}

DeviceId first_usable(std::span<const DeviceKind> kinds) {
  for (const DeviceKind kind : kinds) {
    registry().warn_of_unusable_cards(kind);
    if (const std::optional<DeviceId> card = own_card(kind)) return *card;
  }
  return DeviceId(DeviceKind::cpu);
}

DeviceId best_device() { return first_usable(std::array{DeviceKind::cuda, DeviceKind::hip}); }

HostBufferRef host_buffer(const Tensor& tensor) {
  if (std::holds_alternative<Shards>(Handles::state(tensor).content))
    return host_buffer(gathered(tensor));
  if (view_of(tensor) != nullptr && !is_symbolic(tensor)) return compacted_on_host(tensor);
  const Data& data = data_of(tensor);
  if (!data.device) return std::static_pointer_cast<const HostBuffer>(data.buffer);
  HostBufferRef copy = backend_of(*data.device).download(data.buffer);
  run_due_releases();
  return copy;
}

BufferRef buffer_on(const Tensor& tensor, DeviceId device) {
  if (std::holds_alternative<Shards>(Handles::state(tensor).content))
    return buffer_on(gathered(tensor), device);
  if (view_of(tensor) != nullptr) return buffer_on(compacted(tensor), device);
  const Data& data = data_of(tensor);
  if (data.device == device) return data.buffer;
  if (tensor.committed()) return backend_of(device).upload(host_buffer(tensor));

  const TensorState& state = Handles::state(tensor);
  const Lock lock(state.mutex);
  const auto copy = std::ranges::find(state.copies, device, &Data::device);
  if (copy != state.copies.end()) return copy->buffer;
  state.copies.push_back({device, backend_of(device).upload(host_buffer(tensor))});
  return state.copies.back().buffer;
}

}  // namespace detail

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all;
  for (const detail::BackendFamily& family : detail::backends()) {
    if (family.kind == DeviceKind::offline) continue;
    const std::vector<DeviceInfo>& some = detail::registry().list(family.kind);
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

DeviceInfo device_info(DeviceId device) {
  detail::backend_of(device);
  // Numbered host devices are not listed, and are like the first of their kind.
  const std::vector<DeviceInfo>& listed = detail::registry().list(device.kind());
  const auto own = std::ranges::find(listed, device, &DeviceInfo::id);
  DeviceInfo info = own != listed.end() ? *own : listed.front();
  info.id = device;
  return info;
}

DeviceId default_device() {
  const detail::ForkDelay delay;
  static const DeviceId device = [] {
    const char* text = std::getenv("TOPOS_DEVICE");
    if (text == nullptr || *text == '\0') return detail::best_device();
    try {
      return DeviceId(text);
    } catch (const InputError& error) {
      detail::fail("TOPOS_DEVICE: {}", error.what());
    }
  }();
  return device;
}

namespace {

detail::Backend& wait_for(DeviceId device) {
  detail::Backend& backend = detail::backend_of(device);
  backend.synchronize();
  detail::run_due_releases();
  return backend;
}

}  // namespace

void synchronize(DeviceId device) { wait_for(device).throw_unread_fault(); }

DeviceCounters counters(DeviceId device) { return wait_for(device).counters(); }

}  // namespace topos
