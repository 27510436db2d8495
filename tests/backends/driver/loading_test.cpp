// Finding plug-ins, and the kernel cache.

#include <atomic>
#include <fstream>
#include <set>
#include <sstream>
#include <stdexcept>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "backends/gpu/driver/kernel_cache.hpp"
#include "backends/gpu/driver/kernel_files.hpp"
#include "backends/gpu/driver/loader.hpp"
#include "tests/backends/driver/fixture.hpp"

namespace topos::detail::gpu::fixture {
namespace {

namespace fs = std::filesystem;

std::string contents(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

void overwrite(const fs::path& file, const std::string& bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

const Driver& emulator() { return Driver::load(DriverKind::emulator); }

TEST(Plugins, AnAbsentOneIsNamedWithThePlacesSearched) {
  const ScratchDirectory empty;
  EXPECT_THAT([&] { load_plugin(DriverKind::hip, {empty.path}); },
              throws_with("no libtopos_hip.so in " + empty.path.string()));
}

TEST(Plugins, ADamagedOneIsRefused) {
  const ScratchDirectory directory;
  overwrite(directory.path / "libtopos_cuda.so", "not a library");
  EXPECT_THAT([&] { load_plugin(DriverKind::cuda, {directory.path}); },
              throws_with("cuda: cannot load the plug-in"));
}

TEST(Plugins, OneOfAnotherVersionIsRefused) {
  const Compiled plugin = emulator().compile(R"(
    namespace topos::abi { struct Table { unsigned version; }; }
    extern "C" __attribute__((visibility("default"))) const topos::abi::Table* topos_driver() {
      static const topos::abi::Table table{999};
      return &table;
    })",
                                             "emu32");
  const ScratchDirectory directory;
  overwrite(directory.path / "libtopos_cuda.so", *plugin.code);
  EXPECT_THAT([&] { load_plugin(DriverKind::cuda, {directory.path}); },
              throws_with("has interface version 999"));
}

TEST(Plugins, TheEnvironmentsFoldersComeFirst) {
  const ScopedVariable variable("TOPOS_PLUGIN_PATH", "first::second");
  const std::vector<fs::path> directories = plugin_directories();
  ASSERT_GT(directories.size(), 2);
  EXPECT_EQ(directories[0], "first");
  EXPECT_EQ(directories[1], "second");
  EXPECT_EQ(directories[2].filename(), "topos");
}

TEST(KernelFiles, AreEmbeddedUnderTheirPaths) {
  std::set<std::string> names;
  for (const abi::SourceFile& file : kernel_files()) {
    names.insert(file.name);
    EXPECT_THAT(file.text, testing::HasSubstr("#pragma once")) << file.name;
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"kernels/simt.hpp", "kernels/math/cast.hpp"}));
}

class KernelCaching : public testing::Test {
 protected:
  /// Asks a new cache, as a new process would.
  bool compiles_afresh(const std::string& key, const fs::path& where) {
    const Compiled result = KernelCache(where).get(key, [&] { return code_; });
    EXPECT_EQ(*result.code, code_);
    return result.ran_compiler;
  }
  bool compiles_afresh(const std::string& key) { return compiles_afresh(key, directory_.path); }

  const std::string code_{"code\0with a null", 16};
  const ScratchDirectory directory_;
};

TEST_F(KernelCaching, OutlastsTheProcess) {
  EXPECT_TRUE(compiles_afresh("a"));
  EXPECT_FALSE(compiles_afresh("a"));
  EXPECT_TRUE(compiles_afresh("b"));
  EXPECT_EQ(std::distance(fs::directory_iterator(directory_.path), {}), 2);
}

TEST_F(KernelCaching, KeepsTheUsersOwnFolderToAGibibyteOfWhatWasUsedLast) {
  const ScopedVariable caches("XDG_CACHE_HOME", directory_.path.c_str());
  const std::string used = cache_key({"used"}), idle = cache_key({"idle"});
  for (const char* name : {"topos", "named"}) {
    const fs::path folder = directory_.path / name;
    compiles_afresh(used, folder);
    compiles_afresh(idle, folder);
    overwrite(folder / "notes", "not code");
    fs::resize_file(folder / idle, std::uintmax_t{1} << 30);
    const auto now = fs::file_time_type::clock::now();
    fs::last_write_time(folder / "notes", now - std::chrono::hours(3));
    fs::last_write_time(folder / used, now - std::chrono::hours(2));
    fs::last_write_time(folder / idle, now - std::chrono::hours(1));

    EXPECT_FALSE(compiles_afresh(used, folder));
    EXPECT_TRUE(compiles_afresh(cache_key({"new"}), folder));
    EXPECT_EQ(fs::exists(folder / idle), folder.filename() == "named");
    EXPECT_TRUE(fs::exists(folder / used) && fs::exists(folder / "notes"));
  }
}

TEST_F(KernelCaching, ReplacesADamagedFile) {
  compiles_afresh("a");
  compiles_afresh("b");
  const std::string whole = contents(directory_.path / "a");
  std::vector<std::string> damaged{whole + "x", contents(directory_.path / "b")};
  for (std::size_t position = 0; position < whole.size(); ++position) {
    damaged.push_back(whole.substr(0, position));
    damaged.emplace_back(whole)[position] ^= 1;
  }
  for (const std::string& bytes : damaged) {
    overwrite(directory_.path / "a", bytes);
    EXPECT_TRUE(compiles_afresh("a"));
    EXPECT_FALSE(compiles_afresh("a"));
  }
}

TEST_F(KernelCaching, DoesWithoutAFolderThatItCannotWrite) {
  // Permissions would not stop the superuser, but a file in the way does.
  overwrite(directory_.path / "file", "");
  EXPECT_TRUE(compiles_afresh("a", directory_.path / "file" / "cache"));
  EXPECT_TRUE(compiles_afresh("a", directory_.path / "file" / "cache"));
  fs::create_directories(directory_.path / "b" / "in the way");
  EXPECT_TRUE(compiles_afresh("b"));
  EXPECT_EQ(std::distance(fs::directory_iterator(directory_.path), {}), 2);
}

TEST_F(KernelCaching, CompilesOnceForManyThreadsAndForgetsFailures) {
  KernelCache cache(std::nullopt);
  EXPECT_THROW(cache.get("a", []() -> std::string { throw std::runtime_error(""); }),
               std::runtime_error);
  std::atomic<int> compilations = 0;
  const auto ask = [&] {
    cache.get("a", [&] {
      ++compilations;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      return code_;
    });
  };
  {
    const std::jthread threads[] = {std::jthread(ask), std::jthread(ask), std::jthread(ask)};
  }
  EXPECT_EQ(compilations, 1);
}

// Two compilers need not give the same bytes, so a file that both had written to would be
// neither's.
TEST_F(KernelCaching, IsSharedByProcessesThatFillItAtOnce) {
  constexpr int kKeys = 20;
  const std::string codes[] = {std::string(100'000, 'a'), std::string(30'000, 'b')};
  const auto is_whole = [&](const Compiled& found) {
    return !found.not_on_disk && std::ranges::count(codes, *found.code) == 1;
  };
  std::vector<pid_t> children;
  for (const std::string& own : codes) {
    if (children.emplace_back(fork()) != 0) continue;
    KernelCache cache(directory_.path);
    const auto compile = [&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      return own;
    };
    for (int key = 0; key < kKeys; ++key) {
      if (!is_whole(cache.get(std::to_string(key), compile))) std::_Exit(1);
    }
    std::_Exit(0);
  }
  for (const pid_t child : children) {
    int status = -1;
    ASSERT_GT(child, 0);
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  KernelCache later(directory_.path);
  for (int key = 0; key < kKeys; ++key)
    EXPECT_TRUE(is_whole(later.get(std::to_string(key), [] { return "compiled again"; })));
  EXPECT_EQ(std::distance(fs::directory_iterator(directory_.path), {}), kKeys);
}

TEST_F(KernelCaching, KeysDependOnWherePartsEnd) {
  EXPECT_NE(cache_key({"ab", "c"}), cache_key({"a", "bc"}));
  EXPECT_NE(cache_key({"a"}), cache_key({"a", ""}));
}

TEST_F(KernelCaching, TellsApartEverythingThatChangesTheCode) {
  const std::string source = "int number = TOPOS_WARP_SIZE;";
  const Compiled first = emulator().compile(source, "emu32");
  const Compiled again = emulator().compile(source, "emu32");
  EXPECT_FALSE(again.ran_compiler);
  EXPECT_EQ(again.code, first.code);
  for (const Compiled& other :
       {emulator().compile(source + " ", "emu32"), emulator().compile(source, "emu64"),
        emulator().compile(source, "emu32", {.strict = true}),
        emulator().compile(source, "emu32", {.output = Output::inspectable}),
        emulator().compile(source, "emu32", {.arithmetic = std::vector<std::string>{}})}) {
    EXPECT_NE(other.code, first.code);
  }
}

TEST_F(KernelCaching, FindsItsFolderInTheEnvironment) {
  const auto folder = [](const char* chosen, const char* caches, const char* home) {
    const ScopedVariable variables[] = {
        {"TOPOS_CACHE_DIR", chosen}, {"XDG_CACHE_HOME", caches}, {"HOME", home}};
    return default_cache_directory();
  };
  EXPECT_EQ(folder("/chosen", "/caches", "/home"), "/chosen");
  EXPECT_EQ(folder("", "/caches", "/home"), "/caches/topos");
  EXPECT_EQ(folder(nullptr, nullptr, "/home"), "/home/.cache/topos");
  EXPECT_EQ(folder(nullptr, nullptr, nullptr), std::nullopt);
}

}  // namespace
}  // namespace topos::detail::gpu::fixture
