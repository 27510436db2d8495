#pragma once

#include <cstddef>
#include <utility>

#include <boost/context/detail/fcontext.hpp>
#include <boost/context/stack_context.hpp>

#if TOPOS_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

namespace topos::plugin {

/// A stack and the place where it was left. It stands on Boost.Context's bare switch, because that
/// library's own fiber neither tells AddressSanitizer of a switch nor can be dropped mid-kernel
/// without unwinding.
class Fiber {
 public:
  /// Stands for the stack of the thread that switches away from it.
  Fiber() = default;

  /// A new stack on which the first switch calls `entry`, which never returns. Fibers should differ
  /// in `colour`, which distributes the busy tops of their stacks over the processor's cache.
  Fiber(void (*entry)(), std::size_t colour);

  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Leaves this fiber, which is running, until another switches back to it.
  void switch_to(Fiber& next) {
#if TOPOS_SANITIZE
    __sanitizer_start_switch_fiber(&fake_stack_, next.bottom_, next.size_);
#endif
    next.previous_ = this;
    namespace context = boost::context::detail;
    // Running a function on top of the next stack leaves it by a return, where the plain switch
    // jumps and so upsets the processor's prediction of returns. Only a jump can start a fiber.
    const auto by_return = [](context::transfer_t transfer) { return transfer; };
    arrive(std::exchange(next.started_, true)
               ? context::ontop_fcontext(next.context_, &next, by_return)
               : context::jump_fcontext(next.context_, &next));
  }

 private:
  static Fiber& arrive(boost::context::detail::transfer_t transfer) {
    Fiber& self = *static_cast<Fiber*>(transfer.data);
    Fiber& previous = *self.previous_;
    previous.context_ = transfer.fctx;
#if TOPOS_SANITIZE
    __sanitizer_finish_switch_fiber(self.fake_stack_, &previous.bottom_, &previous.size_);
#endif
    return self;
  }

  boost::context::detail::fcontext_t context_ = nullptr;
  bool started_ = true;
  Fiber* previous_ = nullptr;
  void (*entry_)() = nullptr;
  boost::context::stack_context stack_;
  const void* bottom_ = nullptr;
  std::size_t size_ = 0;
#if TOPOS_SANITIZE
  void* fake_stack_ = nullptr;
#endif
};

}  // namespace topos::plugin
