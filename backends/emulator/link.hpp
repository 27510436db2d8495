#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/sweeper.hpp"

namespace topos::plugin {

/// Emulates one end of a NCCL communicator, in one process or across those of a machine. A
/// message is a file in its receiver's private folder under $TMPDIR.
class Link {
 public:
  /// Where the folders are. Ends that differ in this cannot meet.
  static std::string network();
  static std::string new_ticket();

  Link(std::string ticket, int position, int count);
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  /// Throws unless `peer` is another end.
  void check_peer(int peer) const;
  void send(int peer, std::string_view bytes);
  /// Waits for the peer's next message. Throws if that end is destroyed first.
  std::string receive(int peer);

 private:
  std::filesystem::path folder_of(int position) const { return ticket_ + std::to_string(position); }

  std::string ticket_;
  int position_;
  /// How many messages went to each peer, and came from it.
  std::vector<std::uint64_t> sent_;
  std::vector<std::uint64_t> received_;
  detail::Sweeper sweeper_;
};

}  // namespace topos::plugin
