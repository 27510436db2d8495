#pragma once

#include <type_traits>
#include <utility>

namespace topos::detail {

template <class Signature>
class FunctionRef;

/// A callable that is borrowed for the length of a call. Unlike std::function it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Function>
    requires std::is_invocable_r_v<Result, const Function&, Args...>
  FunctionRef(const Function& function)
      : function_(static_cast<const void*>(&function)),
        call_([](const void* erased, Args... args) -> Result {
          return (*static_cast<const Function*>(erased))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(function_, std::forward<Args>(args)...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Args...);
};

/// Joins lambdas into one visitor of a variant.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace topos::detail
