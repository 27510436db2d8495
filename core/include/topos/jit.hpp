#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "topos/api.hpp"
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

  /// What only a `TypedCall` can read.
  struct Erased {
    void* function;
    void (*invoke)();
    /// The tuple of references to the arguments.
    const void* tree;
  };

  std::vector<std::string> argument_paths() const { return paths_of(erased.tree); }
  /// Runs the function on other leaves.
  Traced run(std::vector<Tensor> leaves) const { return function(erased, std::move(leaves)); }

  /// Differs between argument types.
  const void* signature;
  Leaves arguments;
  Erased erased;
  std::vector<std::string> (*paths_of)(const void* tree);
  std::function<Traced(const Erased&, std::vector<Tensor> leaves)> function;
  /// Keeps the arguments alive, if the caller does not.
  std::shared_ptr<const void> owner;
  /// The caller's handles to the leaves that it gives up.
  std::vector<Tensor*> donated;
};

/// A transform and its settings.
struct Derivation {
  std::string name;
  std::vector<std::optional<int>> settings;

  bool operator==(const Derivation&) const = default;
};

/// Whose the tensors are that a function captures. A caller may assign a result to its own.
enum class Captures : std::uint8_t { callers, functions };

/// The traces and plans of one jitted function.
class SiteCache;
TOPOS_API std::shared_ptr<SiteCache> make_site_cache(const JitOptions& options, Captures captures);
/// The cache of a transform of the function. It is the same one each time.
TOPOS_API std::shared_ptr<SiteCache> derived_cache(SiteCache& cache, const Derivation& derivation);
TOPOS_API Returned call_site(SiteCache& cache, Call& call);
TOPOS_API ProgramListing list_site(SiteCache& cache, const Call& call);
TOPOS_API PlanSummary plan_site(SiteCache& cache, const Call& call);

template <class... Args>
inline char signature_tag = 0;

template <class Function, class... Args>
std::decay_t<std::invoke_result_t<Function&, Args&...>> result_of(Function&, const Args&...);

/// It is allocated in place of a T, which may have an `operator new` of its own, or virtual
/// functions and no virtual destructor.
template <class T>
struct Boxed {
  static void destroy(void* box) { delete static_cast<Boxed*>(box); }
  T value;
};

/// A shared T. `make_shared` would add some fifty functions to a program for each type of lambda.
template <class T>
std::shared_ptr<void> boxed(T value) {
  auto* const box = new Boxed<T>{std::move(value)};
  return {std::shared_ptr<void>(static_cast<void*>(box), Boxed<T>::destroy),
          static_cast<void*>(std::addressof(box->value))};
}

/// The part of `erase_call` that is compiled once for each signature, not once for each function.
template <class Result, class... Args>
struct TypedCall {
  using Tree = std::tuple<const Args&...>;
  using Invoke = Result (*)(void* function, Args&...);

  static Call erase(void* function, Invoke invoke, const Tree& tree) {
    const Call::Erased erased{function, reinterpret_cast<void (*)()>(invoke), &tree};
    return {&signature_tag<Args...>, flatten(tree), erased, paths_of, run, {}, {}};
  }

  static std::vector<std::string> paths_of(const void* tree) {
    return leaf_paths(*static_cast<const Tree*>(tree));
  }

  static Call::Traced run(const Call::Erased& call, std::vector<Tensor> leaves) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return run_on(call, {{}, leaves.data()},
                    static_cast<Args>(std::get<I>(*static_cast<const Tree*>(call.tree)))...);
    }(IndicesOf<Tree>());
  }

  static Call::Traced run_on(const Call::Erased& call, [[maybe_unused]] AssignLeaves assign,
                             Args... copies) {
    (walk(copies, assign), ...);
    const auto invoke = reinterpret_cast<Invoke>(call.invoke);
    if constexpr (std::is_void_v<Result>) {
      invoke(call.function, copies...);
      return {};
    } else {
      Result result = invoke(call.function, copies...);
      Call::Traced out{{flatten(result).tensors, nullptr}, leaf_paths(result)};
      out.returned.skeleton = detail::boxed(
          with_leaves(std::move(result), std::vector<Tensor>(out.result_paths.size())));
      return out;
    }
  }
};

template <class Result, class Function, class... Args>
Result invoke_erased(void* address, Args&... args) {
  Function& function = *reinterpret_cast<Function*>(address);
  if constexpr (std::is_member_pointer_v<Function>) {
    return std::invoke(function, args...);
  } else {
    // `std::invoke` would add three functions to a program for each type of lambda.
    return function(args...);
  }
}

/// The call refers to `function` and `arguments`, so it must not outlive them.
template <class Function, class... Args>
Call erase_call(Function& function, const std::tuple<const Args&...>& arguments) {
  using Result = decltype(detail::result_of(function, std::declval<const Args&>()...));
  const void* const address = reinterpret_cast<const void*>(std::addressof(function));
  return TypedCall<Result, Args...>::erase(const_cast<void*>(address),
                                           invoke_erased<Result, Function, Args...>, arguments);
}

struct NoteDonations : LeafVisitor {
  std::vector<Tensor*>& handles;
  void leaf(Tensor& tensor) { handles.push_back(&tensor); }
};

/// Adds the leaves of an argument that was passed as an rvalue.
template <class Arg>
void note_donation(std::remove_reference_t<Arg>& argument, std::vector<Tensor*>& donated) {
  if constexpr (!std::is_reference_v<Arg> && !std::is_const_v<Arg>) {
    NoteDonations note{{}, donated};
    walk(argument, note);
  }
}

/// The result in its own type. It takes the tensors from `returned`.
template <class Result>
Result restored(Returned& returned) {
  if constexpr (!std::is_void_v<Result>) {
    return with_leaves(*static_cast<const Result*>(returned.skeleton.get()),
                       std::move(returned.tensors));
  }
}

struct Sites;

}  // namespace detail

/// A function that runs as one plan. It traces once for each set of argument forms and numerics
/// mode, and keeps the tensors that the function captured then. Copies share their caches, and any
/// thread may call one. Called inside another trace, it becomes part of that program.
///
/// An argument that is passed as an rvalue is *donated*: once the call returns, it holds nothing,
/// and a result may have taken over any of its buffers that no other tensor shares. A call that
/// fails a check or passes `limit_memory` throws, on a GPU too, and leaves it as it was.
template <class Function>
class Site {
 public:
  Site(Function function, const JitOptions& options)
      : Site(std::move(function), detail::make_site_cache(options, detail::Captures::callers)) {}

  template <class... Args>
  auto operator()(Args&&... args) const {
    using Result = std::decay_t<std::invoke_result_t<Function&, std::decay_t<Args>&...>>;
    const auto arguments = std::tie(std::as_const(args)...);
    detail::Call call = detail::erase_call(callee(), arguments);
    (detail::note_donation<Args>(args, call.donated), ...);
    detail::Returned returned = detail::call_site(*cache_, call);
    return detail::restored<Result>(returned);
  }

  /// The program that these arguments trace to.
  template <class... Args>
  ProgramListing program(const Args&... args) const {
    return detail::list_site(*cache_, detail::erase_call(callee(), std::tie(args...)));
  }

  /// Compiles for these arguments without running, and says how their device would run them.
  template <class... Args>
  PlanSummary plan(const Args&... args) const {
    return detail::plan_site(*cache_, detail::erase_call(callee(), std::tie(args...)));
  }

 private:
  friend detail::Sites;

  Site(Function function, std::shared_ptr<detail::SiteCache> cache)
      : function_(detail::boxed(std::move(function))), cache_(std::move(cache)) {}

  Function& callee() const { return *static_cast<Function*>(function_.get()); }

  std::shared_ptr<void> function_;
  std::shared_ptr<detail::SiteCache> cache_;
};

/// Makes a site of `function`, whose arguments and result are trees. It may also return nothing.
template <class Function>
Site<Function> jit(Function function, const JitOptions& options = {}) {
  return {std::move(function), options};
}

}  // namespace topos
