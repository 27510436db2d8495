#include "bench/common/problems.hpp"

#include <algorithm>

namespace topos::bench {

std::int64_t SparseProblem::nominal_edges() const {
  std::int64_t weights = 0;
  for (const Csr& matrix : matrices) {
    weights += matrix.offsets.back();
  }
  return weights * batch;
}

std::int64_t SparseProblem::tallest() const {
  return std::ranges::max_element(matrices, {}, &Csr::height)->height;
}

}  // namespace topos::bench
