#include "backends/emulator/link.hpp"

#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <random>
#include <thread>

#include <sys/stat.h>

#include "backends/gpu/driver/plugin.hpp"

namespace topos::plugin {

std::string Link::network() {
  return fmt::format("the emulator's links in {}:{}", host_name(),
                     std::filesystem::temp_directory_path().string());
}

std::string Link::new_ticket() {
  std::random_device random;
  return fmt::format("topos-link-{:08x}{:08x}-", random(), random());
}

Link::Link(std::string ticket, int position, int count)
    : ticket_(std::filesystem::temp_directory_path() / std::move(ticket)),
      position_(position),
      sent_(count),
      received_(count),
      sweeper_(folder_of(position)) {
  if (mkdir(folder_of(position).c_str(), S_IRWXU) != 0) {
    fail("cannot create {}: {}", folder_of(position).string(), std::strerror(errno));
  }
}

Link::~Link() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_of(position_), ignored);
}

void Link::check_peer(int peer) const {
  if (peer < 0 || peer >= std::ssize(sent_) || peer == position_) {
    fail("end {} of {} has no peer {}", position_, sent_.size(), peer);
  }
}

void Link::send(int peer, std::string_view bytes) {
  const std::filesystem::path draft = folder_of(peer) / std::to_string(position_);
  std::ofstream stream(draft, std::ios::binary);
  if (!(stream << bytes).flush()) {
    fail("cannot write {}: {}", draft.string(), std::strerror(errno));
  }
  std::filesystem::rename(draft, fmt::format("{}-{}", draft.string(), sent_[peer]++));
}

std::string Link::receive(int peer) {
  constexpr std::chrono::microseconds kNap(50);
  const auto file = folder_of(position_) / fmt::format("{}-{}", peer, received_[peer]++);
  for (;; std::this_thread::sleep_for(kNap)) {
    // The peer may send and then go, so this is asked first.
    const bool is_open = exists(folder_of(peer)) && exists(folder_of(position_));
    if (exists(file)) break;
    if (!is_open) fail("the link between ends {} and {} is closed", position_, peer);
  }
  std::string bytes(file_size(file), '\0');
  if (!std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    fail("cannot read {}: {}", file.string(), std::strerror(errno));
  }
  remove(file);
  return bytes;
}

}  // namespace topos::plugin
