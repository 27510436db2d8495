#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/gpu/driver/driver.hpp"
#include "tests/support/require.hpp"

namespace topos::detail::gpu::fixture {

/// Starts every kernel source of these tests. All their kernels take the same `Arguments`.
inline const std::string kPreamble = R"(
#include "kernels/math/functions.hpp"
#include "kernels/simt.hpp"
using namespace topos;
using namespace topos::simt;
struct Arguments { int* out; const int* in; int number; };
)";

struct Arguments {
  int* out = nullptr;
  const int* in = nullptr;
  int number = 0;
};

inline auto throws_with(const std::string& text) {
  return testing::ThrowsMessage<DeviceError>(testing::HasSubstr(text));
}

/// Sets or, given null, unsets an environment variable for a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) {
      old_ = old;
    }
    set(value);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { set(old_ ? old_->c_str() : nullptr); }

 private:
  void set(const char* value) const {
    EXPECT_EQ(value != nullptr ? setenv(name_, value, 1) : unsetenv(name_), 0);
  }

  const char* name_;
  std::optional<std::string> old_;
};

class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string name = testing::TempDir() + "topos-driver-XXXXXX";
    EXPECT_NE(mkdtemp(name.data()), nullptr);
    path = name;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() { std::filesystem::remove_all(path); }

  std::filesystem::path path;
};

inline std::vector<std::string> emulated_ids() { return {"emu32", "emu64"}; }

/// The emulators and every GPU. With no GPU, "gpu" stands for one, so that its tests are skipped.
inline std::vector<std::string> all_ids() {
  std::vector<std::string> ids;
  for (const DriverKind kind : {DriverKind::cuda, DriverKind::hip}) {
    for (const Device& device : find_devices(kind).devices) {
      if (!device.driver->why_no_code_for(device.architecture)) ids.push_back(device.id);
    }
  }
  if (ids.empty()) {
    ids.emplace_back("gpu");
  }
  ids.insert(ids.end(), {"emu32", "emu64"});
  return ids;
}

inline std::string name_of(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::erase(name, ':');
  return name;
}

class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    std::string absences;
    for (const DriverKind kind : {DriverKind::cuda, DriverKind::hip, DriverKind::emulator}) {
      absences += find_devices(kind).absence + "\n";
      for (const Device& candidate : find_devices(kind).devices) {
        if (candidate.id == GetParam()) {
          stream_.emplace(candidate);
          return;
        }
      }
    }
    ASSERT_EQ(GetParam(), "gpu") << absences;
    TOPOS_SKIP_FOR_WANT_OF("gpu", absences);
  }

  Stream& stream() { return *stream_; }
  const Device& device() const { return stream_->device(); }
  int warp_size() const { return device().limits.warp_size; }

  Module load(const std::string& kernels) const {
    return {device(), device().driver->compile(kPreamble + kernels, device().architecture)};
  }

  template <class T>
  Allocation upload(const std::vector<T>& values) {
    Allocation memory(device(), values.size() * sizeof(T));
    stream().upload(memory.data(), values.data(), memory.size());
    stream().wait();
    return memory;
  }

  Allocation zeros(std::size_t count) { return upload(std::vector<int>(count)); }

  template <class T = int>
  std::vector<T> download(const Allocation& memory) {
    std::vector<T> values(memory.size() / sizeof(T));
    stream().download(values.data(), memory.data(), memory.size());
    stream().wait();
    return values;
  }

  /// What a kernel makes of `count` zeros.
  std::vector<int> run(Kernel kernel, const Launch& launch, std::size_t count, int number = 0) {
    const Allocation out = zeros(count);
    stream().launch(kernel, launch, Arguments{.out = out.data<int>(), .number = number});
    return download(out);
  }

 private:
  std::optional<Stream> stream_;
};

}  // namespace topos::detail::gpu::fixture
