#pragma once

// The command line of an example that takes `[--device ID] ARGUMENT...`.

#include <functional>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include <topos/device.hpp>
#include <topos/error.hpp>

namespace example {

struct Command {
  topos::DeviceId device;
  std::vector<std::string> arguments;
};

/// Gives the exit status: 1 if `agrees` finds that the device and the plain code differ, 2 for bad
/// input, and 3 for a fault of the device. Only an example that `takes_arguments` gets any.
inline int run_checked(int argc, char** argv, std::string_view usage, bool takes_arguments,
                       const std::function<bool(const Command&)>& agrees) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto starts_with = [&](std::string_view flag) {
    return !arguments.empty() && arguments.front() == flag;
  };
  if (starts_with("--help")) {
    std::cout << "usage: " << usage << '\n';
    return 0;
  }
  try {
    const bool names_device = starts_with("--device") && arguments.size() > 1;
    const topos::DeviceId device =
        names_device ? topos::DeviceId(arguments[1]) : topos::default_device();
    if (names_device) arguments.erase(arguments.begin(), arguments.begin() + 2);
    const bool lacks_device = starts_with("--device");
    if (starts_with("--")) arguments.erase(arguments.begin());
    if (lacks_device || arguments.empty() == takes_arguments) {
      std::cerr << "usage: " << usage << '\n';
      return 2;
    }
    if (agrees({device, arguments})) return 0;
    std::cerr << "the circuit on " << to_string(device) << " differs from the plain code\n";
    return 1;
  } catch (const topos::Error& error) {
    std::cerr << error.what() << '\n';
    return dynamic_cast<const topos::DeviceError*>(&error) != nullptr ? 3 : 2;
  }
}

}  // namespace example
