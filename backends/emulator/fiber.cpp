#include "backends/emulator/fiber.hpp"

#include <boost/context/protected_fixedsize_stack.hpp>

namespace topos::plugin {
namespace {

/// Address space only: a kernel touches a page or two, and a sanitizer's report some more.
constexpr std::size_t kStackBytes = 512 * 1024;

/// An odd number of cache lines, so that successive colours visit every line of a page.
constexpr std::size_t kColourStep = 7 * 64;
constexpr std::size_t kPageBytes = 4096;

}  // namespace

Fiber::Fiber(void (*entry)(), std::size_t colour)
    : started_(false),
      entry_(entry),
      stack_(boost::context::protected_fixedsize_stack(kStackBytes).allocate()) {
  auto* const top = static_cast<std::byte*>(stack_.sp);
  bottom_ = top - stack_.size;
  size_ = stack_.size;
  const std::size_t skipped = colour * kColourStep % kPageBytes;
  context_ = boost::context::detail::make_fcontext(
      top - skipped, size_ - skipped,
      [](boost::context::detail::transfer_t transfer) { arrive(transfer).entry_(); });
}

Fiber::~Fiber() {
  if (entry_ != nullptr) {
#if TOPOS_SANITIZE
    // The frames that were never left still have their red zones.
    ASAN_UNPOISON_MEMORY_REGION(bottom_, size_);
#endif
    boost::context::protected_fixedsize_stack().deallocate(stack_);
  }
}

}  // namespace topos::plugin
