#pragma once

// Prints the `Config` that a kernel template is instantiated with.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/plan/expression.hpp"
#include "kernels/operands.hpp"

namespace topos::detail::gpu {

/// The template arguments that say an access: its offset, and its axes.
std::string access_arguments(const Access& access);

/// The call that an `apply` node stands for, where node i is called `v`i.
std::string print_application(const Expression::Node& node);

/// The struct that kernels/expression.hpp describes, for a scope that defines `Index`. Its loads
/// are numbered from `first_load`. It takes the step's results if `result` gives their dtype.
std::string print_expression(std::string_view name, const Expression& expression,
                             std::optional<DType> result, std::size_t first_load = 0);

/// An expression with the places that its loads read, in their order.
struct BoundExpression {
  Expression expression;
  std::vector<kernels::Reference> loads;
};

class Config {
 public:
  /// With `resident_blocks`, the compiler leaves registers for so many on a multiprocessor.
  Config(int threads, bool wide_index, int resident_blocks = 1);

  Config& type(std::string_view name, std::string_view definition);
  /// kernels/operands.hpp names the types as dtypes are printed.
  Config& type(std::string_view name, DType dtype) { return type(name, to_string(dtype)); }
  /// An `int`, such as the side of a tile.
  Config& constant(std::string_view name, std::int64_t value);
  /// An `Index`, such as the length of an axis.
  Config& size(std::string_view name, std::int64_t value);
  Config& flag(std::string_view name, bool value);
  /// An expression of the index alone.
  Config& load(std::string_view name, const BoundExpression& bound);
  /// An expression that also takes values of `argument`, if there is one.
  Config& function(std::string_view name, std::optional<DType> argument,
                   const BoundExpression& bound);
  /// `T`, the dtype that the step computes in, and the expression `Epilogue` of its results.
  Config& epilogue(DType result, const BoundExpression& bound);
  /// Until `close`, members go into a struct called `name`.
  Config& open(std::string_view name);
  Config& close();
  Config& member(std::string_view text);
  /// One more of the kernel's `loads`, for a member that is not an expression.
  Config& reference(kernels::Reference place);

  int threads() const { return threads_; }
  int resident_blocks() const { return resident_blocks_; }
  const std::string& text() const { return text_; }
  const std::vector<kernels::Reference>& loads() const { return loads_; }

 private:
  int threads_;
  int resident_blocks_;
  std::string text_;
  std::vector<kernels::Reference> loads_;
};

}  // namespace topos::detail::gpu
