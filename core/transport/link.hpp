#pragma once

// Links move memory from card to card in stream order, as NCCL does.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/tensor/buffer.hpp"
#include "topos/device.hpp"

namespace topos::detail {

/// A buffer to send or to fill, and the other end's seat.
struct Parcel {
  int seat;
  BufferRef buffer;
};

/// One card's end of a fabric. One thread at a time uses it. Destroying it cancels its work.
class Link {
 public:
  virtual ~Link() = default;

  /// Throws the fault that `buffer` carries. It waits only if there can be one.
  virtual void check(const BufferRef& buffer) = 0;
  /// Memory that this thread's next `launch` may fill.
  virtual BufferRef allocate(std::size_t bytes) = 0;
  /// Puts all the transfers in this thread's stream, as one group. The stream then stands still
  /// until every peer has launched its side, and this call may too.
  virtual void launch(std::span<const Parcel> sends, std::span<const Parcel> receives) = 0;
};

/// What decides whether cards can be linked.
struct CardAddress {
  /// It must be the same for all: the library and its version.
  std::string network;
  /// It must differ for all: the machine and the card's slot.
  std::string place;
};

/// A card of this process, and its position in a fabric.
struct Seat {
  DeviceId device;
  int position;
};

/// How to link the cards of one driver. Devices have no rank here.
class LinkMaker {
 public:
  virtual ~LinkMaker() = default;

  /// Loads the library. Throws DeviceError, saying why, if it cannot.
  virtual CardAddress address(DeviceId device) const = 0;
  /// Bytes that name a new fabric. One process makes them, and gives them to the others.
  virtual std::string ticket(DeviceId device) const = 0;
  /// Waits until all `count` seats are taken, here or by other processes.
  virtual std::vector<std::unique_ptr<Link>> open(const std::string& ticket, int count,
                                                  std::span<const Seat> seats) const = 0;
};

}  // namespace topos::detail
