#pragma once

// The contract between the library and the plug-in that joins processes. Only plain data and
// function pointers cross it.

#include <cstddef>
#include <cstdint>

#include "core/runtime/plugin_status.h"

namespace topos::abi {

/// Raised by any change to this file.
inline constexpr std::uint32_t kWireVersion = 1;
inline constexpr const char* kWireEntryPoint = "topos_wire";

/// A send or a receive that has begun.
struct Transfer;

/// Transfers with one tag between one pair of ranks match in order.
enum class Tag : std::int32_t { headers, bodies };

struct Membership {
  std::int32_t rank;
  std::int32_t count;
  /// The cores that this rank may run on, divided by the ranks that may run on them. At least 1.
  std::int32_t cores;
};

/// One thread at a time may call these. Only `start` and `finish` wait for other ranks.
struct Wire {
  std::uint32_t version;
  const char* (*last_error)();

  /// If the program has started MPI itself, `ending` is called when it ends MPI.
  Status (*start)(void (*ending)(), Membership* membership);
  Status (*send)(int rank, Tag tag, const void* data, std::size_t bytes, Transfer** transfer);
  Status (*receive)(int rank, Tag tag, void* data, std::size_t bytes, Transfer** transfer);
  /// A rank whose next transfer with `tag` is waiting to be received, or -1.
  Status (*find_sender)(Tag tag, int* rank);
  /// Moves all transfers on, and frees this one if it is done.
  Status (*test)(Transfer* transfer, bool* done);
  /// Every rank calls it, with no transfer left.
  void (*finish)();
  /// Ends every rank.
  void (*abort)(int status);
};

}  // namespace topos::abi
