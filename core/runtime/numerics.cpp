#include "topos/numerics.hpp"

#include <utility>

namespace topos {

namespace {
thread_local Numerics mode = Numerics::exact;
}  // namespace

std::string to_string(Numerics numerics) {
  if (numerics == Numerics::exact) return "exact";
  return numerics == Numerics::fast ? "fast" : "tf32";
}

NumericsScope::NumericsScope(Numerics numerics) : outer_(std::exchange(mode, numerics)) {}

NumericsScope::~NumericsScope() { mode = outer_; }

Numerics current_numerics() { return mode; }

}  // namespace topos
