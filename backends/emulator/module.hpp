#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "backends/emulator/devices.hpp"
#include "backends/emulator/scheduler.hpp"
#include "backends/gpu/driver/abi.h"

namespace topos::abi {

struct Kernel {
  std::string name;
  const simt::emulated::Kernel* code = nullptr;
  /// The most dynamic shared memory that was asked for.
  std::size_t shared_bytes = 0;
  /// Expires when the module is unloaded.
  std::weak_ptr<void> library;

  /// Throws if the card would refuse the launch.
  emulator::Grid plan(const emulator::Card& card, const Launch& launch,
                      std::size_t argument_bytes) const;
};

/// A loaded shared object.
struct Module {
 public:
  explicit Module(std::string_view code);

  Kernel& find(const emulator::Card& card, const std::string& name, std::size_t shared_bytes);

 private:
  std::shared_ptr<void> library_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace topos::abi
