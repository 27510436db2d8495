#include "core/transport/world.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <numeric>
#include <thread>

#include <unistd.h>

#include "core/runtime/launcher.hpp"
#include "core/tensor/fail.hpp"

namespace topos::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// A rank that has heard nothing for this long sleeps between looks, and so frees its core.
constexpr std::chrono::milliseconds kLongestSpin(2);
constexpr std::chrono::microseconds kNap(100);
/// How long a rank that ends with an error lets the others report it and end by themselves.
constexpr std::chrono::seconds kGrace(2);

/// Ends the process unless it is destroyed in time. Open MPI waits for ever for a rank that ended
/// well before any other had started it, and nothing can interrupt that wait.
class JoinDeadline {
 public:
  explicit JoinDeadline(std::chrono::seconds limit)
      : watcher_([limit, joined = joined_.get_future()] {
          if (joined.wait_for(limit) == std::future_status::ready) return;
          fmt::print(stderr,
                     "topos: some rank has not joined the others in {} s; if it is only slow, "
                     "raise TOPOS_JOIN_SECONDS\n",
                     limit.count());
          std::_Exit(EXIT_FAILURE);
        }) {}
  ~JoinDeadline() { joined_.set_value(); }

 private:
  std::promise<void> joined_;
  std::jthread watcher_;
};

/// Throws DeviceError if two ranks came to the same point by different programs or data.
void check_same_history(int rank, const Signature& own, int other, const Signature& theirs) {
  if (own.program == theirs.program && own.data == theirs.data) return;
  fail<DeviceError>(
      "rank {} differs from rank {} in {}", std::max(rank, other), std::min(rank, other),
      own.program != theirs.program
          ? "its program or its numerics mode; every rank must run the same model in the same mode"
          : "a weight, input, constant or sparse pattern that all ranks must hold alike; give them "
            "the same files and seeds, or give each its own shard with from_parts");
}

/// Tallies of different numbers of calls say nothing of each other.
void check_tallies(int rank, const Signature& own, int other, const Signature& theirs) {
  if (own.call == theirs.call) check_same_history(rank, own, other, theirs);
}

}  // namespace

World& World::get() {
  // Never destroyed: it is used as the process exits.
  static World& world = *new World;
  return world;
}

World::World() : wire_(load_wire()) {
  const JoinDeadline deadline(time_to_join());
  abi::Membership membership{};
  check(wire_.start([] { get().leave(EXIT_SUCCESS); }, &membership));
  if (membership.count != launched_ranks()) {
    fail<DeviceError>(
        "mpi: {} ranks were started, but MPI finds {}; use the mpirun of the MPI that this "
        "library was built with",
        launched_ranks(), membership.count);
  }
  rank_ = membership.rank;
  peers_.resize(membership.count);
  set_share_of_cores(membership.cores);

  // A forked child inherits the handler, but is no rank.
  static const pid_t process = getpid();
  const auto at_exit = [](int status, void* world) {
    if (getpid() != process) return;
    static_cast<World*>(world)->leave(status);
    static_cast<World*>(world)->wire_.finish();
  };
  if (on_exit(at_exit, this) != 0) fail<DeviceError>("mpi: cannot register an exit handler");
}

void World::post(int rank, Route route, Signature signature, HostBufferRef body) {
  const std::lock_guard lock(mutex_);
  check_working();
  const Header header{.route = route, .signature = signature, .bytes = body->bytes()};
  send(rank, header, std::move(body));
}

HostBufferRef World::take(int rank, Route route, Signature signature, Patience patience) {
  Message message;
  wait([&] {
    Peer& peer = peers_[rank];
    if (std::deque<Message>& queue = peer.arrived[route]; !queue.empty()) {
      message = std::move(queue.front());
      queue.pop_front();
      return true;
    }
    if (peer.state != State::working) {
      fail<DeviceError>("rank {} {} while rank {} waited for it", rank,
                        peer.has_failed ? "failed" : "ended", rank_);
    }
    if (patience == Patience::until_own_failure) check_working();
    return false;
  });
  if (message.header.signature.call != signature.call) {
    fail<DeviceError>(
        "ranks {} and {} are in different calls; every rank must make each call on a tensor that "
        "lies across ranks, with the same shapes, and reading one is such a call",
        rank_, rank);
  }
  check_same_history(rank_, signature, rank, message.header.signature);
  return message.body;
}

void World::flush(std::int32_t from) {
  const auto is_awaited = [&](const Message& message) {
    return message.header.route.from == from && peers_[message.rank].state == State::working;
  };
  wait([&] { return state_ != State::working || std::ranges::none_of(sending_, is_awaited); });
}

std::vector<std::string> World::share(std::span<const int> ranks, Signature signature,
                                      std::string_view own) try {
  const HostBufferRef message = message_of(own);
  for (const int rank : ranks) {
    if (rank != rank_) post(rank, {}, signature, message);
  }
  std::vector<std::string> all;
  for (const int rank : ranks) {
    all.emplace_back(bytes_of(
        rank == rank_ ? *message : *take(rank, {}, signature, Patience::until_own_failure)));
  }
  flush(Route{}.from);
  return all;
} catch (...) {
  give_up();
  throw;
}

std::vector<std::string> World::share(Signature signature, std::string_view own) {
  std::vector<int> ranks(peers_.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return share(ranks, signature, own);
}

void World::tally(Signature call) {
  const std::lock_guard lock(mutex_);
  ++tally_.call;
  tally_.program += call.program;
  tally_.data += call.data;
}

void World::synchronize() try {
  std::string own(sizeof(Signature), '\0');
  {
    const std::lock_guard lock(mutex_);
    std::memcpy(own.data(), &tally_, own.size());
  }
  std::vector<Signature> tallies;
  for (const std::string& bytes : share(signature_of("synchronize_ranks"), own))
    std::memcpy(&tallies.emplace_back(), bytes.data(), sizeof(Signature));
  for (int rank = 0; rank < std::ssize(tallies); ++rank)
    check_tallies(rank_, tallies[rank_], rank, tallies[rank]);
} catch (...) {
  give_up();
  throw;
}

void World::give_up() noexcept {
  try {
    const std::lock_guard lock(mutex_);
    if (state_ == State::working) announce(State::failed);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "topos: rank %d cannot tell the others that it failed: %s\n", rank_,
                 error.what());
    wire_.abort(EXIT_FAILURE);
  }
}

void World::wait(FunctionRef<bool()> is_over) {
  for (Clock::time_point busy = Clock::now();;) {
    {
      const std::lock_guard lock(mutex_);
      if (has_left_) check_working();
      if (progress()) busy = Clock::now();
      if (is_over()) return;
    }
    if (Clock::now() - busy < kLongestSpin) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kNap);
    }
  }
}

void World::leave(int status) noexcept {
  // The launcher may end this process before the C library gets to do this.
  std::fflush(nullptr);
  try {
    {
      const std::lock_guard lock(mutex_);
      if (state_ == State::ended) return;
      peers_[rank_].has_failed = state_ == State::failed || status != EXIT_SUCCESS;
      announce(State::ended);
    }
    const Clock::time_point deadline =
        status == EXIT_SUCCESS ? Clock::time_point::max() : Clock::now() + kGrace;
    wait([&] {
      has_left_ = sending_.empty() &&
                  std::ranges::count(peers_, State::ended, &Peer::state) == std::ssize(peers_) - 1;
      return has_left_ || Clock::now() > deadline;
    });
    if (has_left_) {
      const std::lock_guard lock(mutex_);
      return check_last_tallies();
    }
    std::fprintf(stderr, "topos: rank %d ended with status %d, and stops the other ranks\n", rank_,
                 status);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "topos: rank %d: %s\n", rank_, error.what());
  }
  wire_.abort(status == EXIT_SUCCESS ? EXIT_FAILURE : status);
}

void World::check(abi::Status status) const {
  if (status != abi::Status::ok) fail<DeviceError>("mpi: {}", wire_.last_error());
}

void World::check_working() const {
  if (state_ == State::working) return;
  fail<DeviceError>("rank {} can no longer reach the others, since {}", rank_,
                    state_ == State::failed ? "a call across ranks has failed" : "MPI has ended");
}

void World::send(int rank, const Header& header, HostBufferRef body) {
  Message& message = sending_.emplace_back(Message{header, std::move(body), rank});
  const auto begin = [&](abi::Tag tag, const void* data, std::size_t bytes) {
    abi::Transfer* transfer = nullptr;
    check(wire_.send(rank, tag, data, bytes, &transfer));
    message.transfers.push_back(transfer);
  };
  begin(abi::Tag::headers, &message.header, sizeof(Header));
  if (header.bytes > 0) begin(abi::Tag::bodies, message.body->data(), header.bytes);
}

void World::announce(State state) {
  state_ = state;
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    if (rank != rank_) send(rank, {.state = state, .signature = tally_}, nullptr);
  }
}

void World::check_last_tallies() const {
  if (std::ranges::any_of(peers_, &Peer::has_failed)) return;
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    if (rank != rank_) check_tallies(rank_, tally_, rank, peers_[rank].tally);
  }
}

bool World::is_done(Message& message) const {
  for (; !message.transfers.empty(); message.transfers.pop_back()) {
    bool done = false;
    check(wire_.test(message.transfers.back(), &done));
    if (!done) return false;
  }
  return true;
}

void World::begin_receiving(int rank) {
  Message message;
  const auto begin = [&](abi::Tag tag, void* data, std::size_t bytes) {
    check(wire_.receive(rank, tag, data, bytes, &message.transfers.emplace_back()));
  };
  begin(abi::Tag::headers, &message.header, sizeof(Header));
  while (!is_done(message)) std::this_thread::yield();
  const auto body = std::make_shared<HostBuffer>(message.header.bytes);
  if (body->bytes() > 0) begin(abi::Tag::bodies, body->data(), body->bytes());
  message.body = body;
  peers_[rank].arriving.push_back(std::move(message));
}

bool World::progress() {
  for (int rank = 0;;) {
    check(wire_.find_sender(abi::Tag::headers, &rank));
    if (rank < 0) break;
    begin_receiving(rank);
  }
  sending_.remove_if([&](Message& message) { return is_done(message); });
  bool is_busy = !sending_.empty();
  for (Peer& peer : peers_) {
    for (; !peer.arriving.empty() && is_done(peer.arriving.front()); peer.arriving.pop_front()) {
      Message& message = peer.arriving.front();
      peer.state = message.header.state;
      peer.has_failed = peer.has_failed || peer.state == State::failed;
      if (peer.state == State::ended) peer.tally = message.header.signature;
      if (peer.state == State::working)
        peer.arrived[message.header.route].push_back(std::move(message));
    }
    is_busy = is_busy || !peer.arriving.empty();
  }
  return is_busy;
}

HostBufferRef message_of(std::string_view bytes) {
  auto message = std::make_shared<HostBuffer>(bytes.size());
  std::ranges::copy(bytes, message->data<char>());
  return message;
}

std::string_view bytes_of(const HostBuffer& message) {
  return {message.data<char>(), message.bytes()};
}

}  // namespace topos::detail
