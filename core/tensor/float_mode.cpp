#include "core/tensor/float_mode.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace topos::detail {

#if defined(__x86_64__)

// Far cheaper than <cfenv>, which also saves the x87 state.
IeeeMode::IeeeMode() : saved_(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
IeeeMode::~IeeeMode() { _mm_setcsr(saved_); }

#else

IeeeMode::IeeeMode() {
  std::fegetenv(&saved_);
  std::fesetenv(FE_DFL_ENV);
}
IeeeMode::~IeeeMode() { std::fesetenv(&saved_); }

#endif

}  // namespace topos::detail
