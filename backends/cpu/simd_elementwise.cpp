// Each function of kernels/math/ as a loop that the compiler vectorises for each target.

#include "backends/cpu/elementwise.hpp"
#include "backends/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_elementwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace topos::detail::cpu::HWY_NAMESPACE {
namespace {

/// Loops over bool do not vectorise, so its arrays are read and written as bytes.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class T>
HWY_INLINE decltype(auto) read(const Stored<T>& element) {
  if constexpr (std::is_same_v<T, bool>) {
    return element != 0;
  } else {
    return element;
  }
}

template <class Function, class... Operand>
HWY_INLINE void apply(void* out, std::int64_t count, const Stored<Operand>*... operand) {
  auto* results = static_cast<Stored<decltype(Function::apply(Operand{}...))>*>(out);
#pragma GCC ivdep
  for (std::int64_t i = 0; i < count; ++i)
    results[i] = Function::apply(read<Operand>(operand[i])...);
}

struct Vectorised {
  template <class Function, class... Operand>
  static void loop(void* out, const LoopOperands& in, std::int64_t count) {
    unpack<Function, Operand...>(out, in, count, std::index_sequence_for<Operand...>{});
  }

  template <class Function, class... Operand, std::size_t... k>
  HWY_INLINE static void unpack(void* out, const LoopOperands& in, std::int64_t count,
                                std::index_sequence<k...> /*operands*/) {
    apply<Function, Operand...>(out, count, static_cast<const Stored<Operand>*>(in[k])...);
  }
};

constexpr LoopFinder kFinder = find_loop<Vectorised>;

}  // namespace
}  // namespace topos::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
topos::detail::cpu::LoopFinder topos::detail::cpu::loop_finder(Target target) {
  return *TOPOS_FOR_TARGET(target, kFinder);
}
#endif
