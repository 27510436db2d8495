// Gradients, forward and reverse derivatives, and a gradient for each example of a batch.

#include <cmath>
#include <cstdlib>
#include <iostream>

#include <topos/topos.hpp>

namespace tp = topos;
using tp::Tensor;

namespace {

void expect_near(const Tensor& found, const Tensor& expected, const char* what) {
  if (!tp::all(tp::abs(found - expected) < 1e-5).item<bool>()) {
    std::cerr << "transforms: " << what << " is " << found << "; expected " << expected << '\n';
    std::exit(EXIT_FAILURE);
  }
}

}  // namespace

int main() {
  const Tensor x = tp::tensor<float>({1, 2, 3, 4}, {2, 2});
  const Tensor batch = tp::stack({x, -x, x * 0});

  // clang-format off
  struct Params { Tensor w, b; TOPOS_FIELDS(w, b) };    // a tree: so are tuples, pairs, arrays, vectors and maps
  auto loss = [](const Params& p, Tensor in) { return tp::sum(tp::tanh(tp::matmul(in, p.w) + p.b)); };
  const Params params{tp::tensor<float>({0.1, -0.2, 0.1, 0.3}, {2, 2}), tp::zeros({2})};

  Params g = tp::grad(loss)(params, x);                 // with respect to the first argument
  auto [dx, dp] = tp::grad<1, 0>(loss)(params, x);      // in the order asked
  auto [value, grads] = tp::jit(tp::value_and_grad(loss))(params, x);
  auto [primals, tangents] = tp::jvp([](Tensor t) { return tp::sin(t); }, x, dx);
  auto [result, pullback] = tp::vjp([](Tensor t) { return t * t; }, x);
  Params each = tp::vmap(tp::grad(loss), {tp::unmapped, 0})(params, batch);   // with no list, axis 0 of all
  // clang-format on
  std::cout << "loss " << value << "\ngradient of w " << g.w << '\n';

  const Tensor y = tp::tanh(tp::matmul(x, params.w));
  const Tensor slope = 1 - y * y;
  for (const Params& found : {g, dp, grads}) {
    expect_near(found.w, tp::matmul(tp::transpose(x), slope), "the gradient of w");
    expect_near(found.b, tp::sum(slope, {0}), "the gradient of b");
  }
  expect_near(dx, tp::matmul(slope, tp::transpose(params.w)), "the gradient of x");
  expect_near(value, tp::sum(y), "the loss");
  expect_near(primals, tp::sin(x), "the sine");
  expect_near(tangents, tp::cos(x) * dx, "its tangent");
  expect_near(pullback(result), 2 * x * x * x, "the pullback of the square");
  expect_near(each.w, tp::stack({g.w, -g.w, g.w * 0}), "each example's gradient");
}
