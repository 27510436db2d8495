// The host compiler, $TOPOS_EMULATOR_CXX or `c++`, as the emulator's run-time compiler.

#include <algorithm>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/emulator/devices.hpp"
#include "backends/emulator/memory_file.hpp"
#include "backends/gpu/driver/entries.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos::plugin {
namespace {

std::string compiler_name() {
  const char* chosen = secure_getenv("TOPOS_EMULATOR_CXX");
  return chosen != nullptr && *chosen != '\0' ? chosen : "c++";
}

/// Runs a program, with no shell, and returns what it printed. Throws that if it fails. The program
/// can open `files` by their paths.
std::string run_tool(std::vector<std::string> words,
                     const std::vector<const MemoryFile*>& files = {}) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });

  const MemoryFile log;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const MemoryFile* file : files) {
    posix_spawn_file_actions_adddup2(&actions, file->number(), file->number());
  }
  posix_spawn_file_actions_adddup2(&actions, log.number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log.number(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(
        "cannot run '{}': {}; the emulator needs a C++20 compiler, which "
        "TOPOS_EMULATOR_CXX may name",
        words[0], std::strerror(error));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    fail("{} failed:\n{}", words[0], log.read());
  }
  return log.read();
}

/// The first line that the compiler prints for an option. It is asked once.
std::string answer_to(const std::string& option) {
  static std::mutex mutex;
  static auto* const known = new std::map<std::vector<std::string>, std::string>;
  const std::vector question{compiler_name(), option};
  const std::lock_guard lock(mutex);
  std::string& line = (*known)[question];
  if (line.empty()) {
    const std::string printed = run_tool(question);
    line = printed.substr(0, printed.find('\n'));
  }
  return line;
}

std::string version() { return answer_to("--version"); }

/// A compilation's source and the headers that it reaches, as files that include each other by
/// their paths and that keep their names in messages.
class Sources {
 public:
  explicit Sources(const abi::Compilation& compilation)
      : headers_(compilation.headers, compilation.header_count) {
    add(kSourceName, compilation.source);
  }

  const MemoryFile& source() const { return files_.at(kSourceName); }

  std::vector<const MemoryFile*> all() const {
    return detail::map_to_vector(files_, [](const auto& named) { return &named.second; });
  }

 private:
  static constexpr std::string_view kSourceName = "source.cpp";

  const MemoryFile& add(std::string_view name, std::string_view text) {
    constexpr std::string_view kInclude = "#include \"";
    const auto [place, is_new] = files_.try_emplace(name);
    if (!is_new) return place->second;
    std::string linked = fmt::format("#line 1 \"{}\"\n", name);
    for (auto at = text.find(kInclude); at != text.npos; at = text.find(kInclude)) {
      linked += text.substr(0, at + kInclude.size());
      text.remove_prefix(at + kInclude.size());
      const std::string_view included = text.substr(0, text.find('"'));
      const auto header = std::ranges::find(headers_, included, &abi::SourceFile::name);
      if (header == headers_.end()) continue;
      linked += add(included, header->text).path();
      text.remove_prefix(included.size());
    }
    place->second.write(linked += text);
    return place->second;
  }

  std::span<const abi::SourceFile> headers_;
  std::map<std::string_view, MemoryFile> files_;
};

/// Through the compiler, the link would make temporary files.
std::string shared_object_of(const MemoryFile& object) {
  const MemoryFile linked;
  run_tool({answer_to("-print-prog-name=ld"), "-shared", "--eh-frame-hdr", "--as-needed", "-o",
            linked.path(), object.path(), answer_to("-print-file-name=libm.so"),
            answer_to("-print-libgcc-file-name")},
           {&object, &linked});
  return linked.read();
}

std::vector<std::string> common_options() {
  // As under NVRTC, there is no standard header.
  std::vector<std::string> options{"-std=c++20",
                                   "-O1",
                                   "-pipe",
                                   "-fPIC",
                                   "-c",
                                   "-nostdinc",
                                   "-fvisibility=hidden",
                                   "-fno-exceptions",
                                   "-fno-rtti",
                                   "-fno-math-errno",
                                   "-fno-strict-aliasing",
                                   "-DTOPOS_EMULATOR"};
#ifdef __x86_64__
  if (__builtin_cpu_supports("fma")) {
    options.emplace_back("-mfma");
  }
#endif
  if constexpr (TOPOS_SANITIZE) {
    // Optimising instrumented code takes longer than the tests' small launches do.
    options.insert(options.end(),
                   {"-O0", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"});
  }
  return options;
}

}  // namespace

void compiler_version(abi::Sink text) { write(text, version()); }

void compiler_identity(abi::Sink text) {
  write(text, fmt::format("{} {}", version(), fmt::join(common_options(), " ")));
}

/// Gives a shared object. It makes no file in any folder, and nor do the tools that it runs.
void compile(const abi::Compilation* compilation, abi::Sink output) {
  const int warp_size = card_named(compilation->architecture).limits.warp_size;
  const Sources sources(*compilation);
  const MemoryFile object;
  std::vector<std::string> words = common_options();
  words.insert(words.begin(), compiler_name());
  append_arithmetic_options(words, *compilation);
  words.insert(words.end(), {fmt::format("-DTOPOS_WARP_SIZE={}", warp_size), "-o", object.path(),
                             "-x", "c++", sources.source().path()});
  std::vector<const MemoryFile*> files = sources.all();
  files.push_back(&object);
  run_tool(std::move(words), files);
  const std::string code = shared_object_of(object);
  if (code.empty()) {
    fail("{} wrote no shared object", compiler_name());
  }
  write(output, code);
}

}  // namespace topos::plugin
