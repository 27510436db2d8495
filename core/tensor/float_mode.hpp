#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace topos::detail {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing, whatever the
/// caller has set.
class IeeeMode {
 public:
#if defined(__x86_64__)
  // Ten times cheaper than <cfenv>, which also saves the x87 state.
  IeeeMode() : saved_(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  ~IeeeMode() { _mm_setcsr(saved_); }
#else
  IeeeMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~IeeeMode() { std::fesetenv(&saved_); }
#endif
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
