#pragma once

// Compressed files for the tests of io/ and cli/.

#include <map>
#include <string>
#include <string_view>

#include <zlib.h>

#include "tests/io/files.hpp"

namespace topos::test {

inline std::string gzipped(const std::string& text) {
  const Scratch scratch;
  gzFile file = gzopen((scratch / "a.gz").c_str(), "wb");
  EXPECT_EQ(gzwrite(file, text.data(), text.size()), std::ssize(text));
  EXPECT_EQ(gzclose(file), Z_OK);
  return scratch.read("a.gz");
}

/// The bytes of a file that npz/make.py wrote, by its stem.
inline std::string npz_archive(std::string_view name) {
  using namespace std::string_view_literals;
  const std::map<std::string_view, std::string_view> archives{
#include "npz_archives.inc"
  };
  return std::string(archives.at(name));
}

}  // namespace topos::test
