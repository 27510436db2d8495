#pragma once

// What the tests of the constructs share.

#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/data.hpp"
#include "topos/topos.hpp"

namespace topos::test {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::IsNan;
using testing::Not;
using testing::Pointwise;

/// One type for many functions, so that each transform of it is compiled once.
using Unary = std::function<Tensor(const Tensor&)>;

inline Tensor f64s(const std::vector<double>& values) {
  return tensor(values, {std::ssize(values)});
}

inline auto is_near(const std::vector<double>& values, double tolerance = 1e-12) {
  return Pointwise(DoubleNear(tolerance), values);
}

inline Unary gradient_of(Unary f) { return grad(std::move(f)); }
inline Unary mapped(Unary f) { return vmap(std::move(f)); }
inline Unary jitted(Unary f) { return jit(std::move(f)); }
inline Unary summed(Unary f) {
  return [f = std::move(f)](const Tensor& x) { return sum(f(x)); };
}
/// The tangent along ones.
inline Unary tangent_of(Unary f) {
  return
      [f = std::move(f)](const Tensor& x) { return jvp(f, x, ones(x.shape(), x.dtype())).second; };
}

inline Tensor loop_until(const Unary& until, const Unary& step, const Tensor& init,
                         std::int64_t max = 20) {
  return iterate(max, until, step, init);
}

/// The last carry of a scan with no `y`.
inline Tensor last_carry(const std::function<Tensor(const Tensor&, const Tensor&)>& step,
                         const Tensor& init, const Tensor& xs, const ScanOptions& options = {}) {
  const auto with_nothing = [&](const Tensor& carry, const Tensor& row) {
    return std::pair{step(carry, row), std::tuple{}};
  };
  return scan(with_nothing, init, xs, options).first;
}

inline Tensor either(const Tensor& predicate, const std::function<Tensor()>& if_true,
                     const std::function<Tensor()>& if_false) {
  return cond(predicate, if_true, if_false);
}

/// The message of the RequireError that computing and reading a tensor throws.
inline std::string failure_of(const std::function<Tensor()>& compute) {
  return thrown<RequireError>([&] { compute().to_bytes(); });
}

}  // namespace topos::test
