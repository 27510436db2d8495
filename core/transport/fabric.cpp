#include "core/transport/fabric.hpp"

#include <algorithm>
#include <cstdlib>
#include <list>
#include <optional>
#include <set>

#include "core/runtime/backend.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "core/transport/world.hpp"

namespace topos::detail {
namespace {

/// Null for the host's devices.
const LinkMaker* link_maker_of(DeviceKind kind) {
  const BackendFamily& family = family_of(kind);
  return family.link_maker != nullptr ? family.link_maker(kind) : nullptr;
}

enum class Linking : std::uint8_t { if_possible, required, never };

Linking chosen_linking() {
  const char* value = std::getenv("TOPOS_TRANSPORT");
  const std::string_view text = value != nullptr ? value : "";
  if (text.empty() || text == "auto") return Linking::if_possible;
  if (text == "direct") return Linking::required;
  if (text == "host") return Linking::never;
  fail("TOPOS_TRANSPORT: expected auto, direct or host, found {:?}", text);
}

/// Links one list of cards. Every process that holds one does so, and all come to one verdict.
class Negotiation {
 public:
  explicit Negotiation(std::span<const DeviceId> cards)
      : cards_(cards), maker_(*link_maker_of(cards.front().kind())) {
    if (std::ranges::all_of(cards, is_local)) return;
    for (const DeviceId card : cards) ranks_.insert(*card.rank());
  }

  /// Why the cards cannot be linked, if they cannot.
  std::optional<std::string> obstacle(Linking linking) const {
    std::vector<CardAddress> own;
    const auto find_addresses = [&] {
      if (linking == Linking::never) fail<DeviceError>("TOPOS_TRANSPORT is host");
      for (const Seat& seat : own_seats()) own.push_back(maker_.address(seat.device));
    };
    if (auto reason = attempt(find_addresses)) return reason;
    const std::vector<std::string> networks = share(map_to_vector(own, &CardAddress::network));
    if (const auto odd = std::ranges::adjacent_find(networks, std::not_equal_to{});
        odd != networks.end()) {
      return fmt::format("one has {}, and another {}", odd[0], odd[1]);
    }
    std::vector<std::string> places = share(map_to_vector(own, &CardAddress::place));
    std::ranges::sort(places);
    if (const auto twice = std::ranges::adjacent_find(places); twice != places.end())
      return fmt::format("two ranks share the card {}", *twice);
    return std::nullopt;
  }

  /// Gives `fabric` its links, or says why they would not start in some process.
  std::optional<std::string> open(Fabric& fabric) const {
    const DeviceId first = cards_.front();
    std::string ticket;
    if (auto reason =
            attempt([&] { ticket = is_local(first) ? maker_.ticket(first.local()) : ""; }))
      return reason;
    // The others give nothing.
    ticket = std::ranges::max(share_bytes(ticket));
    const std::vector<Seat> seats = own_seats();
    const auto count = static_cast<int>(cards_.size());
    std::vector<std::unique_ptr<Link>> opened;
    if (auto reason = attempt([&] { opened = maker_.open(ticket, count, seats); })) return reason;
    fabric.links.resize(count);
    for (std::size_t i = 0; i < seats.size(); ++i)
      fabric.links[seats[i].position] = std::move(opened[i]);
    return std::nullopt;
  }

 private:
  /// Runs `step` in every process, and gives all of them the first error that any met.
  std::optional<std::string> attempt(FunctionRef<void()> step) const {
    std::string refusal;
    try {
      step();
    } catch (const DeviceError& error) {
      refusal = error.what();
    }
    for (const std::string& reason : share({refusal})) {
      if (!reason.empty()) return reason;
    }
    return std::nullopt;
  }

  std::vector<Seat> own_seats() const {
    std::vector<Seat> seats;
    for (int position = 0; position < std::ssize(cards_); ++position) {
      if (is_local(cards_[position])) seats.push_back({cards_[position].local(), position});
    }
    return seats;
  }

  std::vector<std::string> share_bytes(const std::string& own) const {
    if (ranks_.empty()) return {own};
    const Signature signature = signature_of(fmt::format("link {}", fmt::join(cards_, ",")));
    return World::get().share(std::vector(ranks_.begin(), ranks_.end()), signature, own);
  }

  /// The texts of all the processes.
  std::vector<std::string> share(const std::vector<std::string>& own) const {
    std::string packed;
    for (const std::string& text : own) packed += text + '\0';
    std::vector<std::string> all;
    for (const std::string& some : share_bytes(packed)) {
      for (std::size_t at = 0; at < some.size(); at += all.back().size() + 1)
        all.emplace_back(&some[at]);
    }
    return all;
  }

  std::span<const DeviceId> cards_;
  const LinkMaker& maker_;
  /// Empty if all the cards are this process's.
  std::set<int> ranks_;
};

bool is_broken(const Fabric& fabric) {
  for (std::size_t seat = 0; seat < fabric.links.size(); ++seat) {
    if (!fabric.links[seat] && is_local(fabric.devices[seat])) return true;
  }
  return false;
}

/// Null if `cards` go through host memory.
Fabric* fabric_of(const std::vector<DeviceId>& cards) {
  // Never destroyed: closing a link may wait for other ranks.
  static auto& known = *new std::list<Fabric>;
  std::erase_if(known, is_broken);
  auto fabric = std::ranges::find(known, cards, &Fabric::devices);
  if (fabric == known.end()) {
    const Linking linking = chosen_linking();
    const Negotiation negotiation(cards);
    Fabric made{.devices = cards};
    std::optional<std::string> obstacle = negotiation.obstacle(linking);
    if (!obstacle) obstacle = negotiation.open(made);
    if (obstacle && linking == Linking::required) {
      fail<DeviceError>("TOPOS_TRANSPORT is direct, but {} cannot be linked: {}",
                        fmt::join(cards, ", "), *obstacle);
    }
    fabric = known.insert(known.end(), std::move(made));
  }
  return fabric->links.empty() ? nullptr : &*fabric;
}

}  // namespace

std::vector<Berth> find_berths(std::span<const DeviceId> devices) {
  // Beside devices with ranks, one without is a different card in each process.
  const bool has_ranks = std::ranges::any_of(devices, has_rank);
  std::vector<const LinkMaker*> makers;
  for (const DeviceId device : devices)
    makers.push_back(has_ranks && !device.rank() ? nullptr : link_maker_of(device.kind()));

  std::vector<Berth> berths(devices.size());
  for (Member first = 0; first < devices.size(); ++first) {
    const LinkMaker* const maker = makers[first];
    if (maker == nullptr) continue;
    std::vector<Member> members;
    for (Member member = first; member < devices.size(); ++member) {
      if (makers[member] != maker) continue;
      members.push_back(member);
      makers[member] = nullptr;
    }
    // Every order of the same cards shares one fabric.
    std::ranges::sort(members, {}, [&](Member member) {
      return std::tuple(devices[member].rank(), devices[member].kind(), devices[member].index());
    });
    const auto cards = map_to_vector(members, [&](Member member) { return devices[member]; });
    // One card substitutes for several when a program is checked, and cannot take two seats.
    if (cards.size() < 2 || std::ranges::adjacent_find(cards) != cards.end()) continue;
    if (std::ranges::none_of(cards, is_local)) continue;
    Fabric* const fabric = fabric_of(cards);
    for (int seat = 0; seat < std::ssize(members); ++seat) berths[members[seat]] = {fabric, seat};
  }
  return berths;
}

}  // namespace topos::detail
