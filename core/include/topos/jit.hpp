#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "topos/inspect.hpp"
#include "topos/numerics.hpp"
#include "topos/tree.hpp"

namespace topos {

struct JitOptions {
  /// Without one, each call takes the mode of its thread's NumericsScope. A site that is called
  /// inside another takes the outer one's mode.
  std::optional<Numerics> numerics;
};

namespace detail {

/// What one run of a C++ function returned.
struct Returned {
  std::vector<Tensor> tensors;
  /// The result tree with its leaves emptied, to be copied and filled by each call.
  std::shared_ptr<const void> skeleton;
};

/// One call of a C++ function with its types erased.
struct Call {
  struct Traced {
    Returned returned;
    std::vector<std::string> result_paths;
  };

  /// Differs between argument types.
  const void* signature;
  Leaves arguments;
  std::function<std::vector<std::string>()> argument_paths;
  /// Runs the function on other leaves.
  std::function<Traced(std::vector<Tensor>)> run;
};

/// The traces and plans of one jitted function.
class SiteCache;
std::shared_ptr<SiteCache> make_site_cache(const JitOptions& options);
Returned call_site(SiteCache& cache, const Call& call);
ProgramListing list_site(SiteCache& cache, const Call& call);
PlanSummary plan_site(SiteCache& cache, const Call& call);

template <class... Args>
inline char signature_tag = 0;

/// The call refers to `function` and `arguments`, so it must not outlive them.
template <class Function, class... Args>
Call erase_call(Function& function, const std::tuple<const Args&...>& arguments) {
  const auto run = [&function, &arguments](std::vector<Tensor> leaves) {
    auto traced = with_leaves(std::tuple<Args...>(arguments), std::move(leaves));
    if constexpr (std::is_void_v<decltype(std::apply(function, traced))>) {
      std::apply(function, traced);
      return Call::Traced{};
    } else {
      auto result = std::apply(function, traced);
      Call::Traced out{{flatten(result).tensors, nullptr}, leaf_paths(result)};
      out.returned.skeleton = std::make_shared<const decltype(result)>(
          with_leaves(std::move(result), std::vector<Tensor>(out.result_paths.size())));
      return out;
    }
  };
  return {&signature_tag<Args...>, flatten(arguments),
          [&arguments] { return leaf_paths(arguments); }, run};
}

}  // namespace detail

/// A function that runs as one plan. It traces once for each set of argument forms and numerics
/// mode, and keeps the tensors that the function captured then. Copies share their caches, and any
/// thread may call one. Called inside another trace, it becomes part of that program.
template <class Function>
class Site {
 public:
  Site(Function function, const JitOptions& options)
      : function_(std::make_shared<Function>(std::move(function))),
        cache_(detail::make_site_cache(options)) {}

  template <class... Args>
  auto operator()(const Args&... args) const {
    using Result = std::decay_t<std::invoke_result_t<Function&, Args&...>>;
    const auto arguments = std::tie(args...);
    auto returned = detail::call_site(*cache_, detail::erase_call(*function_, arguments));
    if constexpr (!std::is_void_v<Result>) {
      return detail::with_leaves(*static_cast<const Result*>(returned.skeleton.get()),
                                 std::move(returned.tensors));
    }
  }

  /// The program that these arguments trace to.
  template <class... Args>
  ProgramListing program(const Args&... args) const {
    return detail::list_site(*cache_, detail::erase_call(*function_, std::tie(args...)));
  }

  /// Compiles for these arguments without running, and says how their device would run them.
  template <class... Args>
  PlanSummary plan(const Args&... args) const {
    return detail::plan_site(*cache_, detail::erase_call(*function_, std::tie(args...)));
  }

 private:
  std::shared_ptr<Function> function_;
  std::shared_ptr<detail::SiteCache> cache_;
};

/// Makes a site of `function`, whose arguments and result are trees. It may also return nothing.
template <class Function>
Site<Function> jit(Function function, const JitOptions& options = {}) {
  return {std::move(function), options};
}

}  // namespace topos
