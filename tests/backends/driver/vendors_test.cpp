// What the CUDA and HIP plug-ins make of the vendors' software, as far as that shows with no card.

#include <fstream>
#include <iterator>

#include <dlfcn.h>

#include "backends/gpu/driver/loader.hpp"
#include "backends/gpu/driver/vendor/shared_library.hpp"
#include "tests/backends/driver/fixture.hpp"
#include "tests/backends/new_process.hpp"

namespace topos::detail::gpu::fixture {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Optional;

/// Writes a shared library of C functions.
void write_library(const std::filesystem::path& file, const std::string& functions) {
  const std::string source =
      "#pragma GCC visibility push(default)\nextern \"C\" {" + functions + "}";
  create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary)
      << *Driver::load(DriverKind::emulator).compile(source, "emu32").code;
}

template <DriverKind kKind>
class VendorPlugin : public testing::Test {
 protected:
  void SetUp() override {
    try {
      driver().compiler_version();
    } catch (const DeviceError& error) {
      TOPOS_SKIP_FOR_WANT_OF("compilers", error.what());
    }
  }

  static const Driver& driver() { return Driver::load(kKind); }
};

using CudaPlugin = VendorPlugin<DriverKind::cuda>;
using HipPlugin = VendorPlugin<DriverKind::hip>;

const std::string kMultiplyAdd = kPreamble + R"(
  TOPOS_KERNEL(multiply_add, 64, 1, Arguments) {
    float* x = reinterpret_cast<float*>(arguments.out);
    x[0] = math::add(math::multiply(x[1], x[2]), x[3]);
  })";

TEST_F(CudaPlugin, HasNoCodeForACardOlderThanItsCompiler) {
  EXPECT_EQ(driver().why_no_code_for("sm_90"), std::nullopt);
  EXPECT_THAT(driver().why_no_code_for("sm_35"),
              Optional(AllOf(HasSubstr("NVRTC"), HasSubstr("sm_35"), HasSubstr("nothing before"))));
  if (driver().compiler_version().starts_with("NVRTC 12")) return;
  EXPECT_THAT(driver().why_no_code_for("sm_70"), Optional(HasSubstr("nothing before")));
}

TEST_F(CudaPlugin, GivesExactPtxForACardThatItsCompilerDoesNotKnow) {
  EXPECT_THAT(*driver().compile(kMultiplyAdd, "sm_90").code, testing::StartsWith("\177ELF"));
  EXPECT_EQ(driver().why_no_code_for("sm_990"), std::nullopt);
  EXPECT_THAT(*driver().compile(kMultiplyAdd, "sm_990").code,
              AllOf(testing::ContainsRegex("\\.target sm_1[2-9][0-9]"), HasSubstr("mul.rn.f32"),
                    HasSubstr("add.rn.f32")));
  // PTX for a later architecture would not run.
  EXPECT_THAT(*driver().compile(kMultiplyAdd, "sm_95").code, HasSubstr(".target sm_90"));
}

// A cubin records the options that it was assembled with.
TEST_F(CudaPlugin, SortsOnBlackwellWithoutPtx) {
  std::ifstream file(plugin::file_of(driver().table().compile), std::ios::binary);
  const std::string plugin(std::istreambuf_iterator<char>(file), {});
  for (const char* option : {"-arch sm_90 ", "-arch sm_100 ", "-arch sm_120 "})
    EXPECT_NE(plugin.find(option), std::string::npos) << option;
}

TEST_F(HipPlugin, HasNoCodeForACardThatItsCompilerDoesNotKnow) {
  EXPECT_EQ(driver().why_no_code_for("gfx90a"), std::nullopt);
  EXPECT_EQ(driver().why_no_code_for("gfx908"), std::nullopt);
  const char* const unknown =
      driver().compiler_version().starts_with("hipRTC 5.2") ? "gfx942" : "gfx77";
  EXPECT_THAT(driver().why_no_code_for(unknown),
              Optional(AllOf(HasSubstr("hipRTC"), HasSubstr(unknown))));
}

// A mock of the runtime, loaded before the plug-in, gives an event's flags as its handle.
TEST(HipEvents, HaveNoSystemFence) {
  if (!why_no_card(DriverKind::hip)) GTEST_SKIP() << "the real runtime is loaded already";
  // The new process starts this test afresh, and must not load the plug-in yet.
  if (std::getenv("TOPOS_TEST_HAS_HIP") == nullptr) {
    try {
      Driver::load(DriverKind::hip);
    } catch (const DeviceError& error) {
      TOPOS_SKIP_FOR_WANT_OF("compilers", error.what());
    }
  }
  const ScopedVariable has_plugin("TOPOS_TEST_HAS_HIP", "1");
  test::in_new_process([] {
    const ScratchDirectory folder;
    write_library(folder.path / "runtime.so", R"(
      int hipGetDevice(int* device) { return *device = 0; }
      int hipSetDevice(int) { return 0; }
      int hipEventCreateWithFlags(unsigned long* event, unsigned flags) {
        *event = flags;
        return 0;
      })");
    ASSERT_NE(dlopen((folder.path / "runtime.so").c_str(), RTLD_NOW | RTLD_GLOBAL), nullptr);
    const abi::Table& table = Driver::load(DriverKind::hip).table();
    constexpr std::uintptr_t kDisableSystemFence = 0x20000000;
    constexpr std::uintptr_t kReleaseToDevice = 0x40000000;
    constexpr std::uintptr_t kDisableTiming = 2;
    for (const bool timed : {false, true}) {
      abi::Event* event = nullptr;
      ASSERT_EQ(table.create_event(0, timed, &event), abi::Status::ok) << table.last_error();
      EXPECT_THAT(reinterpret_cast<std::uintptr_t>(event) ^ (timed ? 0 : kDisableTiming),
                  testing::AnyOf(kDisableSystemFence, kReleaseToDevice));
    }
  });
}

class LibrarySearch : public testing::Test {
 protected:
  /// Each test has a name of its own, since a library stays loaded.
  const std::string name_ =
      std::string("lib") + testing::UnitTest::GetInstance()->current_test_info()->name() + ".so.1";
  const ScratchDirectory root_;

  void install(const std::filesystem::path& folder) const {
    write_library(root_.path / folder / name_, "void function() {}");
  }

  /// The folder from which the library is loaded, within the root.
  std::string found() const {
    const auto file = plugin::file_of(plugin::SharedLibrary(name_).look_up<void()>("function"));
    return relative(file.parent_path(), root_.path);
  }
};

TEST_F(LibrarySearch, TakesTheChosenFoldersInOrderAndBeforePython) {
  for (const char* folder : {"first", "second", "conda/lib"}) install(folder);
  const std::string root = root_.path;
  const ScopedVariable conda("CONDA_PREFIX", (root + "/conda").c_str());
  const ScopedVariable path("TOPOS_LIBRARY_PATH",
                            fmt::format("{0}/absent::{0}/first:{0}/second", root).c_str());
  EXPECT_EQ(found(), "first");
}

TEST_F(LibrarySearch, LooksInsideWheels) {
  install("site-packages/nvidia/cudnn/lib");
  const std::filesystem::path packages = root_.path / "site-packages";
  EXPECT_EQ(plugin::library_under(packages / "nvidia", name_),
            packages / "nvidia/cudnn/lib" / name_);
  const ScopedVariable path("TOPOS_LIBRARY_PATH", packages.c_str());
  EXPECT_EQ(found(), "site-packages/nvidia/cudnn/lib");
}

TEST_F(LibrarySearch, FindsTheWheelsOfTheActiveEnvironment) {
  install("lib/python3.12/site-packages/nvidia/cu13/lib");
  const ScopedVariable environment("VIRTUAL_ENV", root_.path.c_str());
  EXPECT_EQ(found(), "lib/python3.12/site-packages/nvidia/cu13/lib");
}

TEST_F(LibrarySearch, SaysWhatIsMissingOrDamaged) {
  const ScopedVariable path("TOPOS_LIBRARY_PATH", root_.path.c_str());
  using testing::ThrowsMessage;
  EXPECT_THAT([&] { found(); }, ThrowsMessage<std::runtime_error>(
                                    AllOf(HasSubstr(name_), HasSubstr("TOPOS_LIBRARY_PATH"))));
  std::ofstream(root_.path / name_) << "not a library";
  EXPECT_THAT([&] { found(); },
              ThrowsMessage<std::runtime_error>(HasSubstr((root_.path / name_).string())));
}

}  // namespace
}  // namespace topos::detail::gpu::fixture
