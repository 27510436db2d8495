#include "tests/programs/samples.hpp"

#include <cstring>

#include "topos/topos.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace topos::test {
namespace {

Tensor functions_of(const Tensor& x) {
  Tensor y = fma(x, x, -x) / (abs(x) + 1) - sign(x);
  for (const auto function :
       {floor, ceil, trunc, round, exp, expm1, tanh, sigmoid, erf, sin, cos, tan})
    y = y + function(x);
  const Tensor size = abs(detach(x)) + 0.5;
  y = y + sqrt(size) * log(size) + log1p(size) + atan2(x, size) + pow(size, x);
  return where((x < y) | ((x <= 0) ^ (x == y)), minimum(remainder(y, size), relu(x)),
               maximum(fmod(y, size), x));
}

Tensor integers_of(const Tensor& x, const Tensor& picks) {
  const Tensor bits = bitcast(x, DType::i32);
  const Tensor mixed = ~left_shift(bits, 3) & right_shift(bits, 2);
  const Tensor noise = cast(random::bits(random::key(7), x.shape()), DType::i32);
  return take(concatenate({mixed, noise, cast(x != 0, DType::i32)}), picks);
}

Tensor arrays_of(const Tensor& x, const Tensor& picks) {
  const Tensor windows = unfold(pad(x, {{1, 0}, {0, 2}}, 0.25), 1, 2, {1, 2});
  const Tensor folded = slice(flip(fold(windows, 1, 6, {1, 2}), 0), 1, 1, 5);
  const Tensor written =
      scatter_add(scatter(folded, picks, slice(x, 0, 0, 2)), picks, slice(x, 0, 2, 4));
  const Tensor image = reshape(matmul(cumsum(sort(written)), transpose(x)), {1, 1, 5, 4});
  const Tensor pooled = max_pool(image, {2, 2}, {.padding = {{1, 0}, {0, 0}}});
  const Tensor normal = batch_norm_training(pooled, ones({1}), zeros({1})).output;
  return normal + mean(x) * prod(x) + min(x);
}

Tensor sparse_of(const Tensor& x) {
  const SparseTensor plain =
      csr<float>({0, 2, 2, 3, 5}, {3, 0, 1, 2, 2}, {1, -2, 3, 0.5, 4}, {4, 4});
  const SparseTensor blocked =
      block_csr({{0, 1, 2}, {1, 0}, reshape(slice(x, 0, 0, 2), {2, 2, 2})}, {4, 4});
  return matmul(x, plain) + transposed_matmul(plain, x) + matmul(sampled_matmul(blocked, x, x), x);
}

Tensor circuit_of(const Tensor& x) {
  Circuit circuit;
  const Wire index = circuit.source({0, 3, 1});
  const Wire value = circuit.source({-8, 8});
  const std::vector table{value, circuit.relu(value), circuit.boolean(index * 0.25), index};
  LinearForm chosen;
  const std::vector<Wire> bits = circuit.one_hot(index, 4);
  for (std::size_t i = 0; i < bits.size(); ++i) chosen += circuit.reglu(table[i], bits[i]);
  const LayerProgram layers = circuit.compile(
      {circuit.affine(chosen), circuit.read(table, value, {.below = TableEdge::zero})});
  const Tensor values = reshape(slice(x, 0, 0, 1), {4});
  const auto run = [&](const Tensor& v) { return layers(stack({iota(4, DType::f32), v}, 1)); };
  return jvp(run, values, values).second + run(values);
}

Tensor loops_of(const Tensor& x, const Tensor& picks) {
  const Tensor count = max(picks);
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    return std::pair{
        cond(sum(row) > 0, [&] { return carry + row; }, [&] { return carry * 0.5; }), carry};
  };
  const Tensor stacked = scan(step, ones({4}), x, {.reverse = true, .count = count}).second;
  require(count >= 0, "the \"count\" is negative");
  return iterate(
      9, [](const Tensor& t) { return max(t) < 1; }, [](const Tensor& t) { return t / 2; },
      stacked);
}

/// No rule is its function's true derivative, so that a gradient shows whether they were kept.
Tensor rules_of(const Tensor& x) {
  const auto cube = [](const Tensor& t) { return t * t * t; };
  const auto doubled =
      custom_jvp(cube, [](const Tensor&, const Tensor&, const Tensor& dt) { return dt * 2; });
  const auto tripled = custom_vjp([&](const Tensor& t) { return std::pair{cube(t), t}; },
                                  [](const Tensor& t, const Tensor& dy) { return dy * t * 3; });
  const auto scaled = custom_transpose([](const Tensor& t) { return t * 5; },
                                       [](const Tensor& t) { return t * 7; });
  const auto square_root = [](const Tensor& s) {
    return root([&](const Tensor& t) { return t * t - s; }, [&] { return sqrt(s); });
  };
  const Tensor size = sum(x * x);
  const Tensor fixed =
      root([&](const Tensor& t) { return tripled(t) - 8; }, [] { return scalar(2.0F); });
  return remat(doubled)(x) + tripled(x) + scaled(x) + square_root(size) * grad(square_root)(size) +
         fixed;
}

std::uint64_t number_at(const std::string& bytes, std::size_t offset) {
  std::uint64_t number = 0;
  std::memcpy(&number, &bytes.at(offset), sizeof(number));
  return number;
}

}  // namespace

io::NamedTensors version1_function(const io::NamedTensors& inputs) {
  const Tensor& x = inputs.at("x");
  const Tensor& picks = inputs.at("picks");
  return {{"functions", functions_of(x)},  {"integers", integers_of(x, picks)},
          {"arrays", arrays_of(x, picks)}, {"sparse", sparse_of(x)},
          {"circuit", circuit_of(x)},      {"loops", loops_of(x, picks)},
          {"rules", rules_of(x)}};
}

io::NamedTensors version1_inputs() {
  return {{"x", tensor<float>({0.5, -1.25, 2, 3.5, -0.75, 1.5, -3, 0.25, 1, 2.25, -0.5, 1.75, 4, -2,
                               0.125, 3},
                              {4, 4})},
          {"picks", tensor<std::int32_t>({3, 1}, {2})}};
}

std::string digest_of(const io::NamedTensors& results) {
  return digest(detail::flatten(results).tensors);
}

ProgramFile::ProgramFile(const std::string& bytes)
    : version(number_at(bytes, 8)),
      header(bytes.substr(32, number_at(bytes, 16))),
      data(bytes.substr(32 + header.size(), number_at(bytes, 24))) {}

std::string ProgramFile::sealed() const {
  std::string bytes = "\x89TOPOS\r\n";
  for (const std::uint64_t number : {version, header.size(), data.size()})
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  bytes += header + data;
  XXH128_canonical_t checksum;
  XXH128_canonicalFromHash(&checksum, XXH3_128bits(bytes.data(), bytes.size()));
  return bytes.append(std::begin(checksum.digest), std::end(checksum.digest));
}

}  // namespace topos::test
