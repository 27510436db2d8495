#pragma once

// How buffers move between the devices of one call. Every collective is lowered to `exchange`, so
// a transport only moves bytes, and no result can depend on which one did.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/tensor/buffer.hpp"
#include "core/tensor/hash.hpp"
#include "topos/device.hpp"

namespace topos::detail {

/// A position in the list of devices that a transport joins.
using Member = std::size_t;

struct Outgoing {
  Member peer;
  /// On the sender's device. All its bytes are sent.
  BufferRef buffer;
};

struct Incoming {
  Member peer;
  std::size_t bytes;
};

/// Joins one list of devices for one call. Each local member calls it from a thread of its own.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Sends and receives as one group, and gives a buffer on `self`'s device for each receive.
  /// The messages of one pair match in order. None is empty or goes to `self`, and a member that
  /// has none does not call. All members make their calls in one common order.
  ///
  /// It may return before the bytes have arrived, as `Executable::run` may. A fault that a sent
  /// buffer carries is thrown from here, or travels on with the received one.
  virtual std::vector<BufferRef> exchange(Member self, std::span<const Outgoing> sends,
                                          std::span<const Incoming> receives) = 0;

  /// A local member has thrown. Every member that waits, or later would, throws DeviceError.
  virtual void abandon() noexcept = 0;
};

/// Stands for what a call does. Ranks compare theirs, so that programs which have gone apart get
/// an error and not each other's data.
struct Signature {
  /// Of what is exchanged.
  std::uint64_t call = 0;
  /// Of the programs that led to it, and of the tensors that all ranks are taken to have.
  std::uint64_t program = 0, data = 0;
};

/// For an exchange that `text` describes, and that depends on no program.
inline Signature signature_of(std::string_view text) { return {hash_of(text)}; }

/// The transport for one call. A process has one at a time, and every rank that holds one of
/// `devices` must connect too. What is slow to set up is kept from call to call.
std::unique_ptr<Transport> connect(std::span<const DeviceId> devices, Signature signature = {});

inline bool has_rank(DeviceId device) { return device.rank().has_value(); }

/// True if `device` has no rank, or this process's.
bool is_local(DeviceId device);

}  // namespace topos::detail
