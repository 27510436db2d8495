#pragma once

// The files in release_0.1/ were written by that release, and must always load whole.

#include <map>
#include <string>
#include <vector>

#include "tests/io/files.hpp"

namespace topos::test {

/// Copies one of them into `scratch`, and gives its path.
inline std::string released_file(const Scratch& scratch, const std::string& name) {
  static const std::map<std::string, std::vector<unsigned char>> kFiles{
#include "release_0.1.inc"
  };
  return scratch.write(name, {kFiles.at(name).begin(), kFiles.at(name).end()});
}

}  // namespace topos::test
