// Single operations outside `jit`, on tensors so small that their time is all overhead.

#include "bench/common/cases.hpp"
#include "topos/topos.hpp"

namespace topos::bench {

std::vector<Case> eager_operations() {
  const auto eager = [](const char* name, auto operation) {
    const auto make = [operation] {
      const auto function = [operation](const io::NamedTensors& in) {
        return operation(in.begin()->second);
      };
      return Case::Made{{.function = function,
                         .arguments = {{"x", random::uniform(random::key(0), {8, 8})}},
                         .work = {Unit::records, 1}}};
    };
    return Case{.name = name, .make = make, .python_family = name};
  };
  return {eager("eager_add", [](const Tensor& x) { return x + x; }),
          eager("eager_scale", [](const Tensor& x) { return x * 2; }),
          eager("eager_sum", [](const Tensor& x) { return sum(x, {1}); }),
          eager("eager_matmul", [](const Tensor& x) { return matmul(x, x); }),
          eager("eager_softmax", [](const Tensor& x) { return softmax(x, 1); })};
}

}  // namespace topos::bench
