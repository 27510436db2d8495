// Each mistake must stop the compiler with one error. The file compiles when none is chosen.

#include "topos/transforms.hpp"

using topos::Tensor;

struct Params {
  Tensor w, b;
#if defined(MISSPELT_FIELD)
  TOPOS_FIELDS(w, bias)
#elif defined(MISSING_FIELD)
  TOPOS_FIELDS(w)
#else
  TOPOS_FIELDS(w, b)
#endif
};

void use(const Params& params) {
  const auto loss = [](const Params& p) { return sum(p.w + p.b); };
#if defined(MISSPELT_RESULT)
  topos::grad(loss)(params).bias;
#elif defined(NOT_A_TREE)
  topos::jit([](const Params&) { return 1.5; })(params);
#else
  topos::grad(loss)(params);
#endif
}
