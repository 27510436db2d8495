#pragma once

// The order in which a ControlStep runs its bodies, and where their operands lie each time. It is
// the same on every backend.

#include <cstddef>
#include <optional>
#include <span>

#include "core/plan/control_steps.hpp"

namespace topos::detail {

/// What a backend does for one ControlStep in one call. Addresses are the device's, and only `read`
/// may wait for it.
class Sequencer {
 public:
  virtual ~Sequencer() = default;

  /// Runs the whole step.
  void run(const ControlStep& step, std::byte* workspace);

 private:
  virtual std::byte* address(ValueId value) = 0;
  /// `places` are the body's arguments that it does not capture, and then its outputs. A row of a
  /// stack is aligned only to its elements.
  virtual void run_body(std::size_t body, std::span<std::byte* const> places) = 0;
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void clear(std::byte* to, std::size_t bytes) = 0;
  /// Fetches a scalar. False if the call has already failed, so that it means nothing.
  virtual bool read(const std::byte* from, std::span<std::byte> into) = 0;

  template <class T>
  std::optional<T> scalar_at(const std::byte* from);
  void loop(const Looping& loop, std::byte* workspace);
  void branch(const Branching& branching);
};

}  // namespace topos::detail
