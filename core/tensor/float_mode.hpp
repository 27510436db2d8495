#pragma once

#if !defined(__x86_64__)
#include <cfenv>
#endif

#include "topos/api.hpp"

namespace topos::detail {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing, whatever the
/// caller has set. Compilers move arithmetic on registers across a change of mode, so what it
/// covers must read its operands from memory and write its results there.
class TOPOS_API IeeeMode {
 public:
  IeeeMode();
  ~IeeeMode();
  IeeeMode(const IeeeMode&) = delete;
  IeeeMode& operator=(const IeeeMode&) = delete;

 private:
#if defined(__x86_64__)
  unsigned saved_;
#else
  std::fenv_t saved_;
#endif
};

}  // namespace topos::detail
