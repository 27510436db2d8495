#include "core/transport/linked_exchange.hpp"

#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::detail {
namespace {

/// The sizes of what one end sends and receives.
std::string terms(std::span<const Parcel> sends, std::span<const Parcel> receives) {
  const auto bytes = [](const Parcel& parcel) { return parcel.buffer->bytes(); };
  return fmt::format("to send [{}] bytes and receive [{}]",
                     fmt::join(map_to_vector(sends, bytes), ", "),
                     fmt::join(map_to_vector(receives, bytes), ", "));
}

std::string_view text_in(const BufferRef& message) {
  return bytes_of(static_cast<const HostBuffer&>(*message));
}

}  // namespace

bool LinkedExchange::reaches(Member peer) const {
  return berths_[self_].fabric != nullptr && berths_[self_].fabric == berths_[peer].fabric;
}

void LinkedExchange::add(const Outgoing& message) {
  link()->check(message.buffer);
  peers_[message.peer].sends.push_back({berths_[message.peer].seat, message.buffer});
}

BufferRef LinkedExchange::add(const Incoming& message) {
  BufferRef buffer = link()->allocate(message.bytes);
  peers_[message.peer].receives.push_back({berths_[message.peer].seat, buffer});
  return buffer;
}

void LinkedExchange::run() {
  agree();
  bool is_sound = peers_.empty() || launch();
  // A peer's launch may wait for this end until it is closed.
  if (!is_sound) link().reset();

  // Allocating, freeing or loading code may wait for a card with the driver's lock held, and so
  // keep a neighbour in this process from launching what that card waits for.
  std::erase_if(peers_, [&](const auto& peer) { return !is_local(post_.device(peer.first)); });
  const BufferRef outcome = is_sound ? message_of("") : nullptr;
  for (const auto& [peer, traffic] : peers_) outcomes_.post(self_, peer, outcome);
  with_each_peer([&](Member peer, const Traffic& /*traffic*/) {
    if (outcomes_.take(peer, self_)) return;
    is_sound = false;
    fail<DeviceError>("exchange: the link of {} has failed", post_.device(peer));
  });

  if (!is_sound) link().reset();
  if (failure_) std::rethrow_exception(failure_);
}

void LinkedExchange::with_each_peer(FunctionRef<void(Member, const Traffic&)> step) {
  for (auto peer = peers_.begin(); peer != peers_.end();) {
    try {
      step(peer->first, peer->second);
      ++peer;
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
      peer = peers_.erase(peer);
    }
  }
}

void LinkedExchange::agree() {
  with_each_peer([&](Member peer, const Traffic& traffic) {
    post_.send(self_, peer, message_of(terms(traffic.sends, traffic.receives)));
  });
  with_each_peer([&](Member peer, const Traffic& traffic) {
    const BufferRef offer = post_.take(peer, self_, Patience::until_answered);
    const std::string expected = terms(traffic.receives, traffic.sends);
    if (text_in(offer) == expected) return;
    fail<DeviceError>("exchange: {} is about {}, but {} expected it {}", post_.device(peer),
                      text_in(offer), post_.device(self_), expected);
  });
}

bool LinkedExchange::launch() {
  Traffic all;
  for (const auto& [peer, traffic] : peers_) {
    all.sends.insert(all.sends.end(), traffic.sends.begin(), traffic.sends.end());
    all.receives.insert(all.receives.end(), traffic.receives.begin(), traffic.receives.end());
  }
  try {
    // The launch may wait for the peers, who need this end's terms first.
    post_.flush(self_);
    link()->launch(all.sends, all.receives);
    return true;
  } catch (...) {
    if (!failure_) failure_ = std::current_exception();
    return false;
  }
}

}  // namespace topos::detail
