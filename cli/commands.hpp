#pragma once

#include "cli/arguments.hpp"
#include "cli/reports.hpp"

namespace topos::cli {

/// Does a command's work and writes its files. It prints nothing on standard output.
AnyReport execute(const Arguments& arguments);

}  // namespace topos::cli
