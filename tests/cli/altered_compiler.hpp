#pragma once

#include <algorithm>
#include <string>

#include "tests/io/files.hpp"
#include "topos/device.hpp"

namespace topos::test {

inline bool has_emu32() {
  return std::ranges::any_of(
      devices(), [](const DeviceInfo& each) { return each.present && each.id == "emu32"; });
}

/// The setup for an emulator whose kernels pass through the shell command `filter` on their way to
/// the compiler. The compilation fails if that does.
inline std::string with_filtered_kernels(const Scratch& scratch, const std::string& filter) {
  const std::string compiler = scratch.write("compiler", R"(#!/bin/sh
for source; do :; done
if [ $# -gt 1 ]; then
  text=$({ )" + filter + R"(; } <"$source") || exit
  printf '%s\n' "$text" >"$source"
fi
exec "$REAL_CXX" "$@"
)");
  std::filesystem::permissions(compiler, std::filesystem::perms::owner_all);
  return "export REAL_CXX=\"${TOPOS_EMULATOR_CXX:-c++}\" TOPOS_EMULATOR_CXX=" + compiler +
         " TOPOS_CACHE_DIR=" + scratch / "kernels";
}

}  // namespace topos::test
