#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "io/formats/file.hpp"

namespace topos::io {

/// A zip archive, whose members are unpacked as they are asked for.
class Zip {
 public:
  struct Member {
    std::uint64_t bytes = 0;
    /// Of its record in the archive's directory.
    std::uint64_t offset = 0;
    std::uint64_t number = 0;
  };

  /// Throws InputError if the directory is damaged, or announces too much.
  explicit Zip(InputFile file);
  Zip(const Zip&) = delete;
  Zip& operator=(const Zip&) = delete;

  const std::string& name() const { return file_.name(); }
  /// By name, without folders.
  const std::map<std::string, Member>& members() const { return members_; }
  /// Throws InputError unless the content has its announced length and checksum.
  InputFile unpack(const std::string& member);

 private:
  struct Close {
    void operator()(void* archive) const;
  };

  InputFile file_;
  std::unique_ptr<void, Close> archive_;
  std::map<std::string, Member> members_;
};

}  // namespace topos::io
