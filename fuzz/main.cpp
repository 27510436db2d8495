// libFuzzer's entry points. One program serves every target, and libFuzzer ignores these options:
//
//   --target=NAME      the parser to feed
//   --samples=FOLDER   only writes its samples there

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include <fmt/format.h>

#include "fuzz/targets.hpp"
#include "topos/error.hpp"
#include "topos/limits.hpp"

namespace topos::fuzz {
namespace {

const Target* chosen = nullptr;

/// What follows `option` in the word that starts with it, or nothing.
std::string_view value_of(std::span<char*> words, std::string_view option) {
  for (const std::string_view word : words) {
    if (word.starts_with(option)) return word.substr(option.size());
  }
  return {};
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  const std::span all(*words, *count);
  const auto found = std::ranges::find(targets(), value_of(all, "--target="), &Target::name);
  if (found == targets().end()) {
    fmt::print(stderr, "expected --target=NAME, with one of these names:\n");
    for (const Target& target : targets()) fmt::print("{}\n", target.name);
    std::exit(2);
  }
  chosen = &*found;
  if (const std::string_view folder = value_of(all, "--samples="); !folder.empty()) {
    chosen->write_samples(folder);
    std::exit(0);
  }
  limit_threads(1);
  limit_memory("cpu", 64 << 20);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  constexpr int kKeep = 0, kLeaveOutOfCorpus = -1;
  // The children of a slow input would take all the time.
  constexpr std::chrono::milliseconds kSlow(250);
  const auto start = std::chrono::steady_clock::now();
  try {
    chosen->parse({data, size});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): to refuse is an answer.
  }
  return std::chrono::steady_clock::now() - start < kSlow ? kKeep : kLeaveOutOfCorpus;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t room,
                                               unsigned seed) {
  Random random(seed);
  return chosen->mutate({data, size}, random).copy(data, room);
}

}  // namespace topos::fuzz
