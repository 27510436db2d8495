#pragma once

// Loops and branches that depend on values, and maps with names. Each function is traced once, and
// may capture any tensor. A construct stays one under every transform, so the size of a program
// does not depend on its number of steps. A SparseTensor can be captured, but not carried, sliced
// or returned.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "topos/api.hpp"
#include "topos/detail/control_calls.hpp"

namespace topos {

struct ScanOptions {
  /// From the last row that is visited to row 0. Each `y` still lies at the position of its row.
  bool reverse = false;
  /// An integer scalar: only the rows below it are visited, and the others' `y` is zero. It is a
  /// RequireError unless it lies from 0 to the number of rows.
  std::optional<Tensor> count;
};

/// Calls `step(carry, row)` for each position along axis 0 of the leaves of `xs`. It returns the
/// pair of the next carry and a `y`. The result is the pair of the last carry and each `y` stacked.
///
/// For a number of steps, pass `iota(n)`: rows that are not read cost nothing. For no `y`, return
/// `std::tuple{}`. Throws InputError if the carry changes its dtypes or shapes.
template <class Step, class Carry, class Rows>
auto scan(Step&& step, const Carry& init, const Rows& xs, const ScanOptions& options = {}) {
  using Result = decltype(detail::result_of(step, init, xs));
  static_assert(detail::Pair<Result>, "scan: the step must return a pair of the carry and a y");
  static_assert(std::is_same_v<std::tuple_element_t<0, Result>, Carry>,
                "scan: the step must return a carry of the type of init");
  auto value = detail::scan_call(detail::erase_call(step, std::tie(init, xs)),
                                 detail::flatten(init).tensors.size(), options);
  return detail::restored<Result>(value);
}

/// Replaces the carry by `step(carry)` until `until(carry)`, one bool that is tested before each
/// step. It is a RequireError if that is still false after `max` steps. The derivative is that of
/// the steps taken; reverse mode and probes set memory aside for `max` of them.
template <class Until, class Step, class Carry>
Carry iterate(std::int64_t max, Until&& until, Step&& step, const Carry& init) {
  static_assert(std::is_same_v<decltype(detail::result_of(until, init)), Tensor>,
                "iterate: until must return a Tensor");
  static_assert(std::is_same_v<decltype(detail::result_of(step, init)), Carry>,
                "iterate: the step must return a carry of the type of init");
  const auto arguments = std::tie(init);
  return detail::with_leaves(init, detail::iterate_call(max, detail::erase_call(until, arguments),
                                                        detail::erase_call(step, arguments)));
}

/// Runs only the branch whose position is the integer scalar `index`; any other index is a
/// RequireError. Branches take no arguments, and all return trees of the same forms, or nothing.
template <class Result = Tensor>
Result switch_on(const Tensor& index, const std::vector<std::function<Result()>>& branches) {
  std::vector<detail::Call> calls;
  calls.reserve(branches.size());
  for (const auto& branch : branches)
    calls.push_back(detail::erase_call(branch, detail::kNoArguments));
  auto value = detail::switch_call(index, calls);
  return detail::restored<Result>(value);
}

template <std::invocable First, std::invocable... More>
auto switch_on(const Tensor& index, First&& first, More&&... more) {
  using Result = decltype(detail::result_of(first));
  static_assert((std::is_same_v<decltype(detail::result_of(more)), Result> && ...),
                "switch_on: the branches must return one type");
  auto value = detail::switch_call(index, {detail::erase_call(first, detail::kNoArguments),
                                           detail::erase_call(more, detail::kNoArguments)...});
  return detail::restored<Result>(value);
}

/// The same for one bool. Unlike `where`, it does not compute the other branch.
template <class IfTrue, class IfFalse>
auto cond(const Tensor& predicate, IfTrue&& if_true, IfFalse&& if_false) {
  using Result = decltype(detail::result_of(if_true));
  static_assert(std::is_same_v<decltype(detail::result_of(if_false)), Result>,
                "cond: the branches must return one type");
  auto value = detail::cond_call(predicate, detail::erase_call(if_true, detail::kNoArguments),
                                 detail::erase_call(if_false, detail::kNoArguments));
  return detail::restored<Result>(value);
}

/// The name of a `vmap`. Copies are the same name.
class LaneAxis {
 public:
  LaneAxis() : id_(detail::new_scope_id()) {}

  /// For the library's own templates.
  detail::ScopeId id() const { return id_; }

 private:
  detail::ScopeId id_;
};

/// `vmap`, inside which `lanes` and `lane_index` may name it.
template <class Function>
auto vmap(const LaneAxis& name, Function function, std::vector<std::optional<int>> axes = {}) {
  const detail::Derivation derivation{
      "vmap " + std::to_string(static_cast<std::uint64_t>(name.id())), axes};
  return detail::transformed(
      std::move(function), derivation, [name, axes](auto& f, const auto&... args) {
        auto value = detail::vmap_call(detail::erase_call(f, std::tie(args...)),
                                       detail::leaf_counts(args...), axes, name.id());
        return detail::restored<decltype(detail::result_of(f, args...))>(value);
      });
}

/// Every batch element's `x`, stacked along a new first axis. Throws InputError outside the map,
/// and inside a loop or branch where its batch elements may take different paths.
TOPOS_API Tensor lanes(const LaneAxis& name, const Tensor& x);

/// This batch element's number, an i64 scalar. Throws InputError outside the map.
TOPOS_API Tensor lane_index(const LaneAxis& name);

}  // namespace topos
