// Tensors, a sparse layer, jit, and the check of every device against the reference.

#include <cmath>
#include <cstdlib>
#include <iostream>

#include <topos/topos.hpp>

namespace tp = topos;
using tp::Tensor;

namespace {

void expect(bool holds, const char* what) {
  if (!holds) {
    std::cerr << "first_steps: expected " << what << '\n';
    std::exit(EXIT_FAILURE);
  }
}

bool near(double found, double expected) { return std::abs(found - expected) < 1e-6; }

}  // namespace

int main() {
  // clang-format off
  Tensor x = tp::tensor<float>({1, 2, 3, 4}, {2, 2});   // values (a list or a std::vector), shape
  Tensor s = tp::scalar(2.5);                           // f64; 2.5f gives f32, 2 gives i32
  Tensor y = tp::tanh(tp::matmul(x, x) * 0.5 + 1);      // a C++ number takes the tensor's dtype
  float total = tp::sum(y).item<float>();
  std::vector<float> rows = tp::sum(y, {1}).to_vector<float>();
  std::string id = x.to("cpu").representation().id();   // "dense_tensor:contiguous:cpu"

  tp::SparseTensor w = tp::csr<float>({0, 2, 3}, {1, 0, 1}, {2, 1, 3}, {2, 2});  // offsets, columns, values, shape
  auto layer = tp::jit([&](Tensor in) { return tp::clamp(tp::matmul(in, w) - 0.3, 0, 32); });
  Tensor out = layer(x);
  std::cout << out << layer.program(x) << layer.plan(x);
  tp::Report report = tp::check(layer, x);              // every device present against the reference
  bool same = report.ok();
  // clang-format on
  std::cout << report;

  // x times x is [[7, 10], [15, 22]], and x times w is [[1, 8], [3, 18]].
  const double first_row = std::tanh(4.5) + std::tanh(6.0);
  const double second_row = std::tanh(8.5) + std::tanh(12.0);
  expect(s.dtype() == tp::DType::f64 && s.item<double>() == 2.5, "s to be the f64 2.5");
  expect(rows.size() == 2 && near(rows[0], first_row) && near(rows[1], second_row),
         "the sums of y's rows");
  expect(near(total, first_row + second_row), "the sum of y");
  expect(id == "dense_tensor:contiguous:cpu", "a dense, contiguous tensor on the CPU");
  expect(out.to_vector<float>() == std::vector{1 - 0.3F, 8 - 0.3F, 3 - 0.3F, 18 - 0.3F},
         "the layer to give x times w, less 0.3");
  expect(same, "every device to agree with the reference");
}
