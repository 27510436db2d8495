#pragma once

// Two ways to get values out of a function without returning them. Each reaches the innermost
// `collect` that is open on this thread, and costs nothing if there is none. Copies of a Total or a
// Probe are the same one. Neither hears derivative rules, backward passes or recomputation.

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>
#include <version>

#ifdef __cpp_lib_source_location
#include <source_location>
#endif

#include "topos/api.hpp"
#include "topos/detail/control_calls.hpp"
#include "topos/ops.hpp"

namespace topos {

namespace detail {

struct ProbeState;

/// Where a function that takes one as a default argument is called.
struct CallSite {
#ifdef __cpp_lib_source_location
  CallSite(std::source_location at = std::source_location::current())
      : file(at.file_name()), line(at.line()), column(at.column()) {}
#else
  CallSite(const char* in = __builtin_FILE(), unsigned row = __builtin_LINE(),
           unsigned position = __builtin_COLUMN())
      : file(in), line(row), column(position) {}
#endif

  const char* file;
  unsigned line, column;
};

}  // namespace detail

/// A sum that can only be added to.
class TOPOS_API Total {
 public:
  Total() : id_(detail::new_scope_id()) {}

  /// A tensor must have the dtype and shape of the collect's `zero`. Inside the collect, each
  /// batch element of a `vmap` adds its own. A construct or a jitted call that throws adds nothing.
  void add(const Operand& value) const;

  /// The pair of `function()`, a tree, and `zero` plus what it added; only the sum if it returns
  /// nothing. It works inside any transform, and the sum is then differentiable.
  template <class Function>
  auto collect(const Tensor& zero, Function&& function) const {
    using Result = decltype(detail::result_of(function));
    auto value = detail::total_call(id_, zero, detail::erase_call(function, detail::kNoArguments));
    Tensor sum = std::move(value.tensors.back());
    if constexpr (std::is_void_v<Result>) {
      return sum;
    } else {
      return std::pair{detail::restored<Result>(value), std::move(sum)};
    }
  }

 private:
  detail::ScopeId id_;
};

/// Watches values inside compiled code.
class TOPOS_API Probe {
 public:
  Probe();

  /// Adds a row to those of this place in the source, each time that the place is reached.
  void emit(const Tensor& value, detail::CallSite site = {}) const;

  /// Gives `function()`, and keeps the rows that it emits, even if it throws. The number of rows
  /// depends on values, so inside a traced function this is an InputError.
  template <class Function>
  auto collect(Function&& function) const {
    using Result = decltype(detail::result_of(function));
    if constexpr (std::is_void_v<Result>) {
      listen([&] { function(); });
    } else {
      std::optional<Result> result;
      listen([&] { result.emplace(function()); });
      return std::move(*result);
    }
  }

  /// From the collect that ended last: a tensor for each place and each dtype and shape emitted
  /// there, in program order. Its rows lie along a new first axis, outermost loop or `vmap` first.
  std::vector<Tensor> rows() const;

 private:
  void listen(const std::function<void()>& function) const;

  std::shared_ptr<detail::ProbeState> state_;
};

}  // namespace topos
