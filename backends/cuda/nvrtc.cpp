// Where NVRTC differs from hipRTC.

#include "backends/gpu/driver/plugin.hpp"
#include "backends/gpu/driver/vendor/common.hpp"

namespace topos::vendor {

std::string start_compiler(const SharedLibrary& compiler) {
  int major = 0;
  int minor = 0;
  if (TOPOS_LOOK_UP(compiler, nvrtcVersion)(&major, &minor) != NVRTC_SUCCESS) {
    plugin::fail("NVRTC does not give its version");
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

std::vector<std::string> target_options(const abi::Compilation& compilation) {
  std::vector<std::string> options{fmt::format("--gpu-architecture={}", compilation.architecture)};
  if (compilation.strict) {
    options.insert(options.end(),
                   {"-Xptxas=--warn-on-spills", "-Xptxas=--warn-on-local-memory-usage",
                    "-Xptxas=--warning-as-error"});
  }
  return options;
}

std::string take_output(const SharedLibrary& compiler, nvrtcProgram program,
                        const abi::Compilation& compilation) {
  const bool ptx = compilation.output == abi::Output::inspectable;
  const auto get_size =
      ptx ? TOPOS_LOOK_UP(compiler, nvrtcGetPTXSize) : TOPOS_LOOK_UP(compiler, nvrtcGetCUBINSize);
  const auto get =
      ptx ? TOPOS_LOOK_UP(compiler, nvrtcGetPTX) : TOPOS_LOOK_UP(compiler, nvrtcGetCUBIN);
  std::size_t size = 0;
  check_compiler(get_size(program, &size));
  if (size == 0) {
    plugin::fail("NVRTC gave no machine code; expected an architecture such as sm_90");
  }
  std::string output(size, '\0');
  check_compiler(get(program, output.data()));
  if (ptx) {
    output.pop_back();  // Its size counts a final null.
  }
  return output;
}

}  // namespace topos::vendor
