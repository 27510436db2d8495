#include "core/tensor/float_mode.hpp"

#if defined(__x86_64__)
#include <cstdint>

#include <xmmintrin.h>
#endif

namespace topos::detail {

#if defined(__x86_64__)

namespace {

// The C library's conversions between text and numbers take their rounding from the x87 unit. Its
// control word is saved in the upper half of `saved_`, which MXCSR does not use.
constexpr int kControlShift = 16;
constexpr std::uint16_t kDefaultControl = 0x37F;

std::uint16_t x87_control() {
  std::uint16_t word = 0;
  asm volatile("fnstcw %0" : "=m"(word));
  return word;
}

void set_x87_control(std::uint16_t word) { asm volatile("fnclex; fldcw %0" : : "m"(word)); }

}  // namespace

// Far cheaper than <cfenv>, which saves all of the x87 state.
IeeeMode::IeeeMode() : saved_(_mm_getcsr() | unsigned{x87_control()} << kControlShift) {
  if ((static_cast<std::uint16_t>(saved_) & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
    _mm_setcsr(_MM_MASK_MASK);
  if (saved_ >> kControlShift != kDefaultControl) set_x87_control(kDefaultControl);
}

IeeeMode::~IeeeMode() {
  _mm_setcsr(static_cast<std::uint16_t>(saved_));
  if (saved_ >> kControlShift != kDefaultControl) set_x87_control(saved_ >> kControlShift);
}

#else

IeeeMode::IeeeMode() {
  std::fegetenv(&saved_);
  std::fesetenv(FE_DFL_ENV);
}
IeeeMode::~IeeeMode() { std::fesetenv(&saved_); }

#endif

}  // namespace topos::detail
