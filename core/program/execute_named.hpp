#pragma once

#include <string_view>
#include <vector>

#include "core/tensor/function_ref.hpp"
#include "topos/tensor.hpp"

namespace topos::detail {

/// For an operation that is long to trace, with no trace open: runs `body` as one plan, and traces
/// it only if no plan is cached. `name` and the forms of the arguments must decide all that it
/// records. It may not report, nor capture a tensor. Defined in runtime/.
std::vector<Tensor> execute_named(std::string_view name, const std::vector<Tensor>& arguments,
                                  FunctionRef<std::vector<Tensor>(std::vector<Tensor>)> body);

}  // namespace topos::detail
