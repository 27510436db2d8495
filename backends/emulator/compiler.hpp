#pragma once

// The host compiler, $TOPOS_EMULATOR_CXX or `c++`, as the emulator's run-time compiler.

#include "backends/gpu/driver/abi.h"

namespace topos::emulator {

inline constexpr const char* kExactOptions[] = {"-ffp-contract=off", nullptr};

void compiler_version(abi::Sink text);
void compiler_identity(abi::Sink text);

/// Gives a shared object. It makes no file in any folder, and nor do the tools that it runs.
void compile(const abi::Compilation* compilation, abi::Sink output);

}  // namespace topos::emulator
