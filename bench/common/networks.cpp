#include <numeric>

#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "topos/io.hpp"

namespace topos::bench {
namespace {

constexpr Activation kChallengeActivation{.bias = -0.3F, .cap = 32};
/// In a network whose records either die or saturate, the order of a sum can tip one that lies on
/// the boundary. One record in this many may differ.
constexpr std::int64_t kRecordsPerTippedRecord = 10'000;

Csr transposed_csr(const SparseTensor& matrix) {
  const auto offsets = matrix.offsets();
  const auto columns = matrix.columns();
  const auto values = matrix.values().to_vector<float>();

  Csr out{.height = static_cast<std::int32_t>(matrix.shape()[1]),
          .width = static_cast<std::int32_t>(matrix.shape()[0])};
  out.offsets.resize(out.height + 1);
  out.columns.resize(columns.size());
  out.values.resize(columns.size());
  for (const std::int32_t column : columns) {
    ++out.offsets[column + 1];
  }
  std::partial_sum(out.offsets.begin(), out.offsets.end(), out.offsets.begin());

  std::vector<std::int32_t> next = out.offsets;
  for (std::int32_t row = 0; row < out.width; ++row) {
    for (std::int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      const std::int32_t place = next[columns[entry]]++;
      out.columns[place] = row;
      out.values[place] = values[entry];
    }
  }
  return out;
}

template <class T>
Tensor vector_tensor(const std::vector<T>& values) {
  return tensor<T>(values, {std::ssize(values)});
}

io::NamedTensors constants_of(const std::vector<Csr>& matrices, Activation activation) {
  io::NamedTensors tensors{{"bias", scalar(activation.bias)},
                           {"cap", scalar(activation.cap)},
                           {"layers", scalar<std::int64_t>(std::ssize(matrices))}};
  for (std::size_t layer = 0; layer < matrices.size(); ++layer) {
    tensors[fmt::format("offsets.{}", layer)] = vector_tensor(matrices[layer].offsets);
    tensors[fmt::format("columns.{}", layer)] = vector_tensor(matrices[layer].columns);
    tensors[fmt::format("values.{}", layer)] = vector_tensor(matrices[layer].values);
  }
  return tensors;
}

std::pair<SparseProblem, Workload> pose_network(const io::Model& model, const Tensor& input) {
  const io::SparseNetwork& network = *model.network();
  const Activation activation{network.bias, network.cap};
  SparseProblem problem{.activation = activation,
                        .batch = input.shape()[0],
                        .input = transpose(input.to("cpu")).to_vector<float>()};
  for (const SparseTensor& layer : network.layers) {
    problem.matrices.push_back(transposed_csr(layer));
  }
  Workload workload{
      .function = [model](const io::NamedTensors& inputs) { return model(inputs).at("y"); },
      .arguments = {{"x", input}},
      .work = {Unit::edges, problem.nominal_edges()},
      .constants = constants_of(problem.matrices, activation),
      .transposed = true,
      .allowed_mismatches =
          problem.batch / kRecordsPerTippedRecord * problem.matrices.back().height};
  return {std::move(problem), std::move(workload)};
}

}  // namespace

Case generated_network(const std::string& model, std::int64_t batch,
                       const std::vector<SparsePeer>& peers) {
  const auto make = [model, batch] {
    const io::Model loaded = io::load_model(model);
    return pose_network(loaded, loaded.generate_inputs({{"batch", batch}}).at("x"));
  };
  return make_case(fmt::format("{}/batch:{}", model, batch), make, peers);
}

Case challenge_network(const std::filesystem::path& data, const std::vector<SparsePeer>& peers) {
  const auto make = [folder = data / "challenge"] {
    const io::ModelOptions options{.bias = kChallengeActivation.bias,
                                   .cap = kChallengeActivation.cap};
    return pose_network(io::load_model(folder / "layers", options),
                        io::load_tensor(folder / "images.mtx"));
  };
  return make_case("challenge", make, peers);
}

}  // namespace topos::bench
