#pragma once

#include "io/conformance/case.hpp"

namespace topos::io::conformance {

/// Makes a case that `fails` smaller for as long as it still does. It drops the program's end,
/// drops outputs and checks, makes inputs of values as the reference computes them, and takes the
/// body of a loop or a branch in place of the whole. Its arguments must be dense.
Case shrink(const Case& failing, detail::FunctionRef<bool(const Case&)> fails);

}  // namespace topos::io::conformance
