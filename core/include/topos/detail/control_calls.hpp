#pragma once

// The constructs with their types taken off.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "topos/api.hpp"
#include "topos/detail/transform_calls.hpp"

namespace topos {
struct ScanOptions;
}  // namespace topos

namespace topos::detail {

/// `step` has the arguments (init, xs), and the first `carries` leaves are those of `init`.
TOPOS_API Returned scan_call(const Call& step, std::size_t carries, const ScanOptions& options);
TOPOS_API std::vector<Tensor> iterate_call(std::int64_t max, const Call& until, const Call& step);
TOPOS_API Returned switch_call(const Tensor& index, const std::vector<Call>& branches);
TOPOS_API Returned cond_call(const Tensor& predicate, const Call& if_true, const Call& if_false);
TOPOS_API Returned remat_call(const Call& call);

/// Gives the call of a rule, from a tree that has the forms of the function's result.
using RuleCall = std::function<Call(Returned like)>;

TOPOS_API Returned custom_jvp_call(const Call& call, const RuleCall& rule);
/// Only the leaves of the result are real: those of the residuals are empty.
TOPOS_API Returned custom_vjp_call(const Call& forward, const RuleCall& backward);
TOPOS_API Returned custom_transpose_call(const Call& call, const RuleCall& transpose);

using LinearSolve = std::function<Labelled(const LeafMap& apply, std::vector<Tensor> b)>;
/// The argument of `residual` is the solver's value. With no `solve`, it is a dense one.
TOPOS_API std::vector<Tensor> root_call(const Call& residual, const LinearSolve& solve);

/// The result, with the sum as one more tensor.
TOPOS_API Returned total_call(ScopeId total, const Tensor& zero, const Call& call);

template <class T>
concept Pair = std::tuple_size<T>::value == 2;

inline constexpr std::tuple<> kNoArguments;

/// A call that keeps copies of its arguments.
template <class Function, class... Args>
Call owning_call(Function& function, const Args&... args) {
  struct Copies {
    std::tuple<Args...> values;
    std::tuple<const Args&...> references = values;
  };
  const std::shared_ptr<const Copies> copies(new Copies{std::tuple<Args...>(args...)});
  Call call = detail::erase_call(function, copies->references);
  call.owner = copies;
  return call;
}

/// Calls `function` with the items of `arguments` at these positions, and then `last`.
template <class Function, class Tuple, class Last, std::size_t... Leading>
auto apply_before(Function& function, const Tuple& arguments, const Last& last,
                  std::index_sequence<Leading...> /*positions*/) {
  return function(std::get<Leading>(arguments)..., last);
}

}  // namespace topos::detail
