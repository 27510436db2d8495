// The wire between ranks, on MPI. It has a communicator of its own, so that it never takes a
// message that the program sent itself.

#include "backends/gpu/driver/plugin.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include <mpi.h>
#include <sched.h>

#include "core/transport/wire.h"

struct topos::abi::Transfer {
  std::vector<MPI_Request> pieces;
};

namespace topos::mpi {
namespace {

MPI_Comm ranks = MPI_COMM_NULL;
bool owns_mpi = false;
void (*tell_of_ending)() = nullptr;

void check(int status, const char* action) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "an unknown error";
  int length = 0;
  MPI_Error_string(status, text, &length);
  plugin::fail("{}: {}", action, text);
}

bool has_ended() {
  int ended = 0;
  return MPI_Finalized(&ended) != MPI_SUCCESS || ended != 0;
}

/// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
void watch_for_ending(void (*ending)()) {
  tell_of_ending = ending;
  const auto deleted = [](MPI_Comm, int, void*, void*) {
    tell_of_ending();
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, deleted, &key, nullptr), "starting");
  check(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr), "starting");
}

int share_of_cores() {
  cpu_set_t own;
  CPU_ZERO(&own);
  // It fails only with more cores than the set holds, and each rank then gets one.
  sched_getaffinity(0, sizeof(own), &own);

  const char* const action = "finding this machine's ranks";
  MPI_Comm machine = MPI_COMM_NULL;
  int count = 0;
  check(MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine), action);
  check(MPI_Comm_size(machine, &count), action);
  std::vector<cpu_set_t> all(count);
  check(MPI_Allgather(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE, machine),
        action);
  check(MPI_Comm_free(&machine), action);

  const auto rivals = std::ranges::count_if(all, [&](cpu_set_t& other) {
    CPU_AND(&other, &other, &own);
    return CPU_COUNT(&other) > 0;
  });
  return std::max(CPU_COUNT(&own) / std::max(static_cast<int>(rivals), 1), 1);
}

void start(void (*ending)(), abi::Membership* membership) {
  if (has_ended()) plugin::fail("the program has already called MPI_Finalize");
  int started = 0;
  int threading = MPI_THREAD_SINGLE;
  check(MPI_Initialized(&started), "starting");
  if (started == 0) {
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading), "starting");
    owns_mpi = true;
  }
  check(MPI_Query_thread(&threading), "starting");
  if (threading < MPI_THREAD_SERIALIZED) {
    plugin::fail("it was started for one thread; call MPI_Init_thread with MPI_THREAD_SERIALIZED");
  }
  check(MPI_Comm_dup(MPI_COMM_WORLD, &ranks), "starting");
  check(MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN), "starting");
  check(MPI_Comm_rank(ranks, &membership->rank), "starting");
  check(MPI_Comm_size(ranks, &membership->count), "starting");
  membership->cores = share_of_cores();
  if (!owns_mpi) watch_for_ending(ending);
}

/// MPI counts in `int`, so a large transfer goes in pieces.
template <class Byte, class Begin>
abi::Transfer* begin_pieces(Begin begin, const char* action, int rank, abi::Tag tag, Byte* data,
                            std::size_t bytes) {
  constexpr std::size_t kPiece = std::size_t{1} << 30;
  auto transfer = std::make_unique<abi::Transfer>();
  for (std::size_t at = 0; at < bytes; at += kPiece) {
    check(begin(data + at, static_cast<int>(std::min(kPiece, bytes - at)), MPI_BYTE, rank,
                static_cast<int>(tag), ranks, &transfer->pieces.emplace_back()),
          action);
  }
  return transfer.release();
}

void send(int rank, abi::Tag tag, const void* data, std::size_t bytes, abi::Transfer** transfer) {
  *transfer = begin_pieces(MPI_Isend, "sending", rank, tag, static_cast<const char*>(data), bytes);
}

void receive(int rank, abi::Tag tag, void* data, std::size_t bytes, abi::Transfer** transfer) {
  *transfer = begin_pieces(MPI_Irecv, "receiving", rank, tag, static_cast<char*>(data), bytes);
}

void find_sender(abi::Tag tag, int* rank) {
  int found = 0;
  MPI_Status status;
  check(MPI_Iprobe(MPI_ANY_SOURCE, static_cast<int>(tag), ranks, &found, &status), "receiving");
  *rank = found != 0 ? status.MPI_SOURCE : -1;
}

void test(abi::Transfer* transfer, bool* done) {
  int all = 0;
  check(MPI_Testall(static_cast<int>(transfer->pieces.size()), transfer->pieces.data(), &all,
                    MPI_STATUSES_IGNORE),
        "moving data");
  *done = all != 0;
  if (*done) delete transfer;
}

void finish() {
  if (owns_mpi && !has_ended()) MPI_Finalize();
}

void abort_all(int status) {
  if (!has_ended()) MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

constexpr abi::Wire kWire{
    .version = abi::kWireVersion,
    .last_error = plugin::last_error,
    .start = plugin::kReporting<start>,
    .send = plugin::kReporting<send>,
    .receive = plugin::kReporting<receive>,
    .find_sender = plugin::kReporting<find_sender>,
    .test = plugin::kReporting<test>,
    .finish = finish,
    .abort = abort_all,
};

}  // namespace
}  // namespace topos::mpi

TOPOS_EXPORT const topos::abi::Wire* topos_wire() { return &topos::mpi::kWire; }
