// Messages between emulated cards, in stream order.

#include <cstring>
#include <list>

#include <unistd.h>

#include "backends/emulator/devices.hpp"
#include "backends/emulator/link.hpp"
#include "backends/emulator/state.hpp"
#include "backends/gpu/driver/entries.hpp"

namespace topos::abi {

struct Link : plugin::Link {
  using plugin::Link::Link;
};

}  // namespace topos::abi

namespace topos::plugin {
namespace {

/// Never destroyed: as on a card, only `finish_links` closes a sound link.
auto& links = *new std::list<abi::Link>;
bool links_have_finished = false;

}  // namespace

void card_address(int device, abi::CardAddress* address) {
  set_text(address->network, Link::network());
  set_text(address->place, fmt::format("{} of {}", card(device).architecture, getpid()));
}

void make_ticket(int /*device*/, abi::Ticket* ticket) {
  set_text(ticket->bytes, Link::new_ticket());
}

void open_links(const abi::Ticket* ticket, int count, const abi::Seat* seats, int own,
                abi::Link** opened) {
  const std::lock_guard lock(device_mutex);
  for (int i = 0; i < own; ++i) {
    opened[i] = &links.emplace_back(ticket->bytes, seats[i].position, count);
  }
}

void destroy_link(int /*device*/, abi::Link* link) {
  const std::lock_guard lock(device_mutex);
  links.remove_if([&](const abi::Link& each) { return &each == link; });
}

void finish_links() {
  const std::lock_guard lock(device_mutex);
  links_have_finished = true;
  links.clear();
}

/// It waits for its peers, as NCCL may, but what it receives lands only in stream order. Work of
/// other streams that the sends need is done only if this stream was ordered after it.
void exchange(int device, abi::Stream* stream, abi::Link* link, abi::Parcels sends,
              abi::Parcels receives) {
  std::unique_lock lock(device_mutex);
  forbid_in_capture("an exchange");
  if (links_have_finished) fail("the process is exiting");
  for (const abi::Parcels& parcels : {sends, receives}) {
    for (const auto& [peer, address, bytes] : parcels) {
      link->check_peer(peer);
      require_device_memory(device, "a message", address, bytes);
    }
  }
  stream->queue->advance(stream->queue->end());
  for (const auto& [peer, address, bytes] : sends) {
    link->send(peer, {static_cast<const char*>(address), bytes});
  }
  for (const abi::Parcel parcel : receives) {
    lock.unlock();
    const auto message = std::make_shared<const std::string>(link->receive(parcel.peer));
    lock.lock();
    if (message->size() != parcel.bytes) {
      fail("end {} sent {} bytes, expected {}", parcel.peer, message->size(), parcel.bytes);
    }
    enqueue_checked(
        stream, [=] { require_device_memory(device, "a message", parcel.address, parcel.bytes); },
        [=] { std::memcpy(parcel.address, message->data(), parcel.bytes); });
  }
}

}  // namespace topos::plugin
