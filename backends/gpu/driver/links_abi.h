#pragma once

// A driver plug-in's second table: transfers from card to card. core/transport/link.hpp gives the
// contract of each function.

#include "backends/gpu/driver/abi.h"

namespace topos::abi {

/// Raised by any change to this file.
inline constexpr std::uint32_t kLinksVersion = 2;
inline constexpr const char* kLinksEntryPoint = "topos_links";

struct Link;

struct CardAddress {
  char network[kTextSize];
  char place[kTextSize];
};

struct Ticket {
  char bytes[kTextSize];
};

struct Seat {
  std::int32_t device;
  std::int32_t position;
};

/// Device memory, and the position of the other end.
struct Parcel {
  std::int32_t peer;
  void* address;
  std::size_t bytes;
};

struct Parcels {
  const Parcel* first;
  std::size_t count;

  const Parcel* begin() const { return first; }
  const Parcel* end() const { return first + count; }
};

/// The message of a failure is at the driver's `Table::last_error`.
struct Links {
  std::uint32_t version;
  Status (*address)(int device, CardAddress* address);
  Status (*make_ticket)(int device, Ticket* ticket);
  /// Gives a link for each of the `own` seats, of `count` in all.
  Status (*open)(const Ticket* ticket, int count, const Seat* seats, int own, Link** links);
  /// Cancels the link's work.
  void (*destroy)(int device, Link* link);
  Status (*exchange)(int device, Stream* stream, Link* link, Parcels sends, Parcels receives);
  /// Completes the work of every open link and closes them all, as the process exits. It may wait
  /// for the other ends to do the same. Later exchanges fail.
  Status (*finish)();
};

}  // namespace topos::abi
