#include "backends/emulator/queue.hpp"

#include <cfenv>
#include <stdexcept>
#include <utility>

namespace topos::plugin {
namespace {

/// A card's queue is finite too: a program that never waits must not hoard work without end.
constexpr std::size_t kDepth = 4096;

/// Rounds to nearest and keeps subnormals, whatever the calling thread has set.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace

void Queue::push(Operation operation) {
  pending_.push_back(std::move(operation));
  if (pending_.size() > kDepth) {
    advance(finished_ + 1);
  }
}

void Queue::advance(std::uint64_t position) {
  const DefaultArithmetic arithmetic;
  while (!reached(position)) {
    try {
      if (!fault_) {
        pending_.front()();
      }
    } catch (const std::exception& error) {
      fault_ = error.what();
    }
    pending_.pop_front();
    ++finished_;
  }
}

void Queue::report() {
  if (const std::optional<std::string> fault = std::exchange(fault_, std::nullopt)) {
    throw std::runtime_error(*fault);
  }
}

}  // namespace topos::plugin
