#include <numeric>

#include <fmt/core.h>

#include "bench/common/workload.hpp"
#include "topos/io.hpp"

namespace topos::bench {
namespace {

constexpr Activation kChallengeActivation{.bias = -0.3F, .cap = 32};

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

Workload network_workload(const io::Model& model, const Tensor& input) {
  const io::SparseNetwork& network = *model.network();
  Workload workload{.function = [model](const Tensor& x) { return model({{"x", x}}).at("y"); },
                    .input = input,
                    .transposed = true};
  for (const SparseTensor& layer : network.layers) {
    workload.problem.matrices.push_back(transposed_csr(layer));
  }
  workload.problem.activation = Activation{network.bias, network.cap};
  workload.problem.batch = input.shape()[0];
  workload.problem.input = workload.as_answer(input).to_vector<float>();
  return workload;
}

}  // namespace

Tensor Workload::as_answer(const Tensor& result) const {
  const Tensor on_host = result.to("cpu");
  return transposed ? transpose(on_host) : on_host;
}

Case generated_network(const std::string& model, std::int64_t batch, std::vector<Peer> peers) {
  const auto make = [model, batch] {
    const io::Model loaded = io::load_model(model);
    return network_workload(loaded, loaded.generate_inputs({{"batch", batch}}).at("x"));
  };
  return {fmt::format("{}/batch:{}", model, batch), make, std::move(peers)};
}

Case challenge_network(const std::filesystem::path& data, std::vector<Peer> peers) {
  const auto make = [folder = data / "challenge"] {
    const io::ModelOptions options{.bias = kChallengeActivation.bias,
                                   .cap = kChallengeActivation.cap};
    return network_workload(io::load_model(folder / "layers", options),
                            io::load_tensor(folder / "images.mtx"));
  };
  return {"challenge", make, std::move(peers)};
}

}  // namespace topos::bench
