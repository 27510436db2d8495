// Where hipRTC differs from NVRTC.

#include <algorithm>
#include <array>
#include <string_view>

#include "backends/gpu/driver/plugin.hpp"
#include "backends/gpu/driver/vendor/common.hpp"

namespace topos::plugin {
namespace {

/// hipRTC 5.2 aborts the process on any other target.
constexpr std::array<std::string_view, 19> kTargetsOfHip52{
    "gfx803",  "gfx900",  "gfx902",  "gfx904",  "gfx906",  "gfx908",  "gfx909",
    "gfx90a",  "gfx90c",  "gfx1010", "gfx1011", "gfx1012", "gfx1013", "gfx1030",
    "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035"};

void check_target(std::string_view architecture) {
  constexpr bool kAborts = HIP_VERSION_MAJOR == 5 && HIP_VERSION_MINOR <= 2;
  if (kAborts && std::ranges::find(kTargetsOfHip52, architecture) == kTargetsOfHip52.end()) {
    fail("this release of hipRTC knows only {}", fmt::join(kTargetsOfHip52, ", "));
  }
}

/// Cards from gfx10 on, whose names all start so, run HIP with 32 lanes.
int warp_size(std::string_view architecture) { return architecture.starts_with("gfx1") ? 32 : 64; }

/// A code object describes each kernel in a MessagePack map, where a zero is one zero byte after
/// the key. Spilled vector registers count towards the private segment too.
void check_no_local_memory(std::string_view code) {
  constexpr std::string_view kKey = ".private_segment_fixed_size";
  constexpr std::string_view kNextName = ".symbol";
  for (auto at = code.find(kKey); at != std::string_view::npos; at = code.find(kKey, at + 1)) {
    if (code.at(at + kKey.size()) != '\0') {
      // The value of ".symbol" is a string's header, the kernel's name and ".kd".
      const std::string_view rest = code.substr(code.find(kNextName, at) + kNextName.size());
      constexpr char kLongString = '\xd9';
      const std::size_t header = rest.front() == kLongString ? 2 : 1;
      fail("kernel {} spills registers or uses local memory",
           rest.substr(header, rest.find(".kd") - header));
    }
  }
}

}  // namespace

/// `hiprtcVersion` gives 9.0 in every release, but the library's file is named after the real one.
std::string start_compiler(const SharedLibrary& compiler) {
  const std::string file = file_of(TOPOS_LOOK_UP(compiler, hiprtcVersion)).filename();
  constexpr std::string_view kBeforeVersion = ".so.";
  return "hipRTC " + file.substr(file.find(kBeforeVersion) + kBeforeVersion.size());
}

std::vector<std::string> common_options() { return {"-std=c++20", "-O3"}; }

/// hipRTC lists no targets, but it shares them with the compiler that built the plug-in.
bool is_known_target(const SharedLibrary& /*compiler*/, std::string_view architecture) {
  check_target(architecture);
  return is_built_for(std::string(architecture));
}

std::vector<std::string> target_options(const SharedLibrary& /*compiler*/,
                                        const abi::Compilation& compilation) {
  check_target(compilation.architecture);
  const char* const option = HIP_VERSION_MAJOR >= 6 ? "--offload-arch" : "--gpu-architecture";
  return {fmt::format("{}={}", option, compilation.architecture),
          fmt::format("-DTOPOS_WARP_SIZE={}", warp_size(compilation.architecture))};
}

std::string take_output(const SharedLibrary& compiler, hiprtcProgram program,
                        const abi::Compilation& compilation) {
  std::size_t size = 0;
  check_compiler(TOPOS_LOOK_UP(compiler, hiprtcGetCodeSize)(program, &size));
  std::string code(size, '\0');
  check_compiler(TOPOS_LOOK_UP(compiler, hiprtcGetCode)(program, code.data()));
  if (compilation.strict) {
    check_no_local_memory(code);
  }
  return code;
}

}  // namespace topos::plugin
