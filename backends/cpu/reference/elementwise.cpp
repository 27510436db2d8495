#include "backends/cpu/elementwise.hpp"

namespace topos::detail::reference {
namespace {

struct OneAtATime {
  template <class Function, class... Operand>
  static void loop(void* out, const LoopOperands& operands, std::int64_t count) {
    using Result = decltype(Function::apply(Operand{}...));
    [&]<std::size_t... k>(std::index_sequence<k...>) {
      for (std::int64_t i = 0; i < count; ++i) {
        static_cast<Result*>(out)[i] =
            Function::apply(static_cast<const Operand*>(operands[k])[i]...);
      }
    }(std::index_sequence_for<Operand...>{});
  }
};

}  // namespace

Loop scalar_loop(std::string_view primitive, DType operand, DType result) {
  return find_loop<OneAtATime>(primitive, operand, result);
}

}  // namespace topos::detail::reference
