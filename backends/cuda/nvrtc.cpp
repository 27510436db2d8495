// Where NVRTC differs from hipRTC.

#include <algorithm>
#include <charconv>

#include "backends/gpu/driver/plugin.hpp"
#include "backends/gpu/driver/vendor/common.hpp"

namespace topos::plugin {
namespace {

/// What to ask of NVRTC for a card. One that it does not know gets PTX for the latest architecture
/// before it, which the card's driver compiles as it loads it.
std::string target_for(const SharedLibrary& compiler, std::string_view architecture) {
  constexpr std::string_view kPrefix = "sm_";
  int number = 0;
  const char* const end = architecture.data() + architecture.size();
  if (!architecture.starts_with(kPrefix) ||
      std::from_chars(architecture.data() + kPrefix.size(), end, number).ptr != end) {
    fail("expected an architecture such as sm_90");
  }
  int count = 0;
  check_compiler(TOPOS_LOOK_UP(compiler, nvrtcGetNumSupportedArchs)(&count));
  std::vector<int> known(count);
  check_compiler(TOPOS_LOOK_UP(compiler, nvrtcGetSupportedArchs)(known.data()));
  const auto later = std::ranges::upper_bound(known, number);
  if (later == known.begin()) {
    fail("this release of NVRTC knows nothing before sm_{}", known.at(0));
  }
  return fmt::format("{}_{}", later[-1] == number ? "sm" : "compute", later[-1]);
}

}  // namespace

std::string start_compiler(const SharedLibrary& compiler) {
  int major = 0;
  int minor = 0;
  if (TOPOS_LOOK_UP(compiler, nvrtcVersion)(&major, &minor) != NVRTC_SUCCESS) {
    fail("NVRTC does not give its version");
  }
  // NVRTC opens its second library by name alone, which fails unless the system's loader knows the
  // toolkit's folder. One that is loaded already is found.
  const std::filesystem::path builtins =
      file_of(TOPOS_LOOK_UP(compiler, nvrtcVersion))
          .replace_filename(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  if (std::filesystem::exists(builtins)) {
    const SharedLibrary kept(builtins);
  }
  return fmt::format("NVRTC {}.{}", major, minor);
}

std::vector<std::string> common_options() {
  return {"--std=c++20", "--device-int128", "--device-as-default-execution-space"};
}

bool is_known_target(const SharedLibrary& compiler, std::string_view architecture) {
  return target_for(compiler, architecture) == architecture;
}

std::vector<std::string> target_options(const SharedLibrary& compiler,
                                        const abi::Compilation& compilation) {
  std::vector<std::string> options{"--gpu-architecture=" +
                                   target_for(compiler, compilation.architecture)};
  if (compilation.strict) {
    options.insert(options.end(),
                   {"-Xptxas=--warn-on-spills", "-Xptxas=--warn-on-local-memory-usage",
                    "-Xptxas=--warning-as-error"});
  }
  return options;
}

std::string take_output(const SharedLibrary& compiler, nvrtcProgram program,
                        const abi::Compilation& compilation) {
  const bool ptx = compilation.output == abi::Output::inspectable ||
                   !is_known_target(compiler, compilation.architecture);
  const auto get_size =
      ptx ? TOPOS_LOOK_UP(compiler, nvrtcGetPTXSize) : TOPOS_LOOK_UP(compiler, nvrtcGetCUBINSize);
  const auto get =
      ptx ? TOPOS_LOOK_UP(compiler, nvrtcGetPTX) : TOPOS_LOOK_UP(compiler, nvrtcGetCUBIN);
  std::size_t size = 0;
  check_compiler(get_size(program, &size));
  if (size == 0) {
    fail("NVRTC gave no code");
  }
  std::string output(size, '\0');
  check_compiler(get(program, output.data()));
  if (ptx) {
    output.pop_back();  // Its size counts a final null.
  }
  return output;
}

}  // namespace topos::plugin
