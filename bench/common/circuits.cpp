#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

#include "bench/common/cases.hpp"
#include "core/circuit/runnable.hpp"
#include "examples/support/life.hpp"
#include "examples/support/sha256.hpp"
#include "topos/topos.hpp"

namespace topos::bench {
namespace {

/// Gives the problem the program's own layers and roots.
void copy_layers(const LayerProgram& program, CircuitProblem& problem) {
  const detail::circuit::Layers& all = detail::circuit::Runnable::of(program).circuit->layers();
  if (!all.reads.empty() || !all.gathers.empty())
    throw std::logic_error("the peers of a circuit have no reads");
  problem.roots.assign(all.roots.begin(), all.roots.end());
  std::size_t row = 0;
  auto values = static_cast<std::int32_t>(all.sources);
  auto gate = all.gates.begin();
  auto boolean = all.booleans.begin();
  for (const auto& counts : all.layers) {
    CircuitLayer& layer = problem.layers.emplace_back();
    Csr& matrix = layer.matrix;
    matrix = {static_cast<std::int32_t>(counts.outputs + counts.gates), values, {0}};
    for (std::int32_t i = 0; i < matrix.height; ++i, ++row) {
      for (std::size_t entry = all.offsets[row]; entry < all.offsets[row + 1]; ++entry) {
        matrix.columns.push_back(static_cast<std::int32_t>(all.columns[entry]));
        matrix.values.push_back(all.weights[entry]);
      }
      matrix.offsets.push_back(static_cast<std::int32_t>(matrix.columns.size()));
      layer.biases.push_back(all.biases[row]);
    }
    layer.gates.assign(counts.outputs, CircuitLayer::kAffine);
    for (std::uint32_t i = 0; i < counts.gates; ++i)
      layer.gates[(gate++)->value - values] = static_cast<std::int32_t>(counts.outputs + i);
    for (std::uint32_t i = 0; i < counts.booleans; ++i)
      layer.gates[*boolean++ - values] = CircuitLayer::kBoolean;
    values += static_cast<std::int32_t>(counts.outputs);
  }
}

/// The reference device, which takes one record at a time through the CSR layers.
class ScalarLayers final : public Solver {
 public:
  ScalarLayers(const LayerProgram& program, const Tensor& records)
      : program_(program), records_(records.to("reference")) {}

  void run() override { result_ = program_(records_); }
  std::vector<float> answer() const override {
    return transpose(result_.to("cpu")).to_vector<float>();
  }

 private:
  LayerProgram program_;
  Tensor records_, result_;
};

/// Every source is a random integer below `limit`. No side checks them.
Case circuit_case(const std::string& name,
                  const std::function<LayerProgram(CircuitOptions)>& compile, unsigned limit,
                  std::int64_t batch, const std::vector<CircuitPeer>& peers) {
  const auto make = [=] {
    const LayerProgram program = compile({.check_sources = false});
    const std::int64_t sources = program.statistics().sources;
    std::mt19937 random(1);
    CircuitProblem problem{.batch = batch, .sources = std::vector<float>(sources * batch)};
    for (float& value : problem.sources) value = static_cast<float>(random() % limit);
    copy_layers(program, problem);
    const Tensor records = transpose(tensor(problem.sources, {sources, batch}).to("cpu"));
    problem.scalar_layers = [=] { return std::make_unique<ScalarLayers>(program, records); };
    const auto site = jit(program);
    return std::pair{
        std::move(problem),
        Workload{.function = [site](const io::NamedTensors& in) { return site(in.at("x")); },
                 .arguments = {{"x", records}},
                 .work = {Unit::records, batch},
                 .transposed = true}};
  };
  return make_case(fmt::format("circuit:{}/batch:{}", name, batch), make, peers);
}

}  // namespace

CircuitPeer scalar_layers_peer() {
  return {"scalar_layers", "the reference device",
          [](const CircuitProblem& problem) { return problem.scalar_layers(); }};
}

Case sha256_circuit(std::int64_t batch, const std::vector<CircuitPeer>& peers) {
  return circuit_case("sha256", example::Sha256Circuit::compile, 256, batch, peers);
}

Case life_circuit(int side, std::int64_t batch, const std::vector<CircuitPeer>& peers) {
  const auto compile = [side](CircuitOptions options) {
    return example::life_circuit(side, side, options);
  };
  return circuit_case(fmt::format("life:{}", side), compile, 2, batch, peers);
}

}  // namespace topos::bench
