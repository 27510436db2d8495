#pragma once

// Messages of host memory between ranks. Each is a header and then a body. A rank that fails or
// ends says so in a last header, so nobody waits for what it will never send.

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/buffer.hpp"
#include "core/tensor/function_ref.hpp"
#include "core/transport/transport.hpp"
#include "core/transport/wire.h"
#include "core/upcalls.hpp"

namespace topos::detail {

/// The messages of one route between two ranks arrive in order.
struct Route {
  /// The members that send and receive, or -1 for the ranks themselves.
  std::int32_t from = -1;
  std::int32_t to = -1;

  auto operator<=>(const Route&) const = default;
};

/// Whether a wait for another rank goes on once this rank has failed.
enum class Patience : std::uint8_t { until_own_failure, until_answered };

/// This process among the ranks. It is safe across threads.
class World {
 public:
  /// Joins the other ranks on first use. Only for a process that a launcher started with others.
  static World& get();

  int rank() const { return rank_; }

  /// Does not wait. Throws DeviceError if this rank has failed.
  void post(int rank, Route route, Signature signature, HostBufferRef body);
  /// Throws DeviceError if `rank` fails or ends first, or if the message has another signature.
  HostBufferRef take(int rank, Route route, Signature signature, Patience patience);
  /// Waits until what member `from` posted needs no more of this process, or of a rank that has
  /// stopped working.
  void flush(std::int32_t from);

  /// Each of `ranks`, which include this one, calls it and gets what each of them gave.
  std::vector<std::string> share(std::span<const int> ranks, Signature signature,
                                 std::string_view own);
  /// The same among all ranks.
  std::vector<std::string> share(Signature signature, std::string_view own);

  /// Adds a call that all ranks make to this rank's tally. Some such calls exchange nothing, so
  /// ranks compare their tallies when they synchronise and when they end.
  void tally(Signature call);
  /// Waits for every rank. Throws DeviceError if their tallies differ.
  void synchronize();

  /// Tells every rank that this one will post nothing more.
  void give_up() noexcept;
  /// Waits for every rank to end, or after an error ends them all.
  void leave(int status) noexcept;

 private:
  /// What a header says of its sender. Only a working one has a body.
  enum class State : std::int64_t { working, failed, ended };

  struct Header {
    State state = State::working;
    Route route;
    /// If the sender has ended, its tally.
    Signature signature;
    std::uint64_t bytes = 0;
  };

  struct Message {
    Header header;
    HostBufferRef body;
    /// Where it goes, if it is being sent.
    int rank = 0;
    /// Those that are not done.
    std::vector<abi::Transfer*> transfers;
  };

  struct Peer {
    State state = State::working;
    /// It stays true when that rank goes on to end.
    bool has_failed = false;
    /// As it was when that rank ended.
    Signature tally;
    std::deque<Message> arriving;
    std::map<Route, std::deque<Message>> arrived;
  };

  World();

  /// Moves transfers on until `is_over`, which is called with the mutex held.
  void wait(FunctionRef<bool()> is_over);

  // These need the mutex.
  void check(abi::Status status) const;
  void check_working() const;
  void send(int rank, const Header& header, HostBufferRef body);
  void announce(State state);
  /// Once all ranks have ended. A failure has been reported already.
  void check_last_tallies() const;
  bool is_done(Message& message) const;
  void begin_receiving(int rank);
  /// True while a transfer is under way.
  bool progress();

  const abi::Wire& wire_;
  int rank_ = 0;
  std::mutex mutex_;
  State state_ = State::working;
  /// All ranks have ended, so the wire may be gone.
  bool has_left_ = false;
  /// Its `call` counts the calls, and the rest are sums.
  Signature tally_;
  std::vector<Peer> peers_;
  /// A list, since the wire reads each header where it lies.
  std::list<Message> sending_;
};

/// A message with these bytes.
HostBufferRef message_of(std::string_view bytes);
std::string_view bytes_of(const HostBuffer& message);

}  // namespace topos::detail
