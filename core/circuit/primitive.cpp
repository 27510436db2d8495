#include "core/circuit/primitive.hpp"

#include "core/ops/lists.hpp"
#include "core/ops/support.hpp"

namespace topos::detail::circuit {
namespace {

std::vector<Form> circuit_forms(const Application& at) {
  const Layers& layers = at.attribute<Layered>().circuit->layers();
  return {{DType::f32, {at.x[0].shape[0], std::ssize(layers.roots)}}};
}

Tangent circuit_jvp(const Evaluated& at, Tangents dx) {
  const CompiledCircuit::Ref derived = at.attribute<Layered>().circuit->tangent(presence(dx));
  return derived ? run(derived, chain(at.x, present_values(dx))) : Tangent();
}

Tensor circuit_transpose(const Transposing& at, std::size_t operand, const Tensor& dy) {
  std::vector<Tensor> operands;
  std::vector<bool> unknown;
  for (const std::optional<Tensor>& value : at.values) {
    unknown.push_back(!value);
    if (value) operands.push_back(*value);
  }
  operands.push_back(dy);
  const CompiledCircuit::Ref derived =
      at.attribute<Layered>().circuit->transposed(unknown, operand);
  if (!derived) at.fail_nonlinear();
  return run(derived, operands);
}

Tensor circuit_vmap(const Batched& at) {
  const auto merged = [&](std::size_t i) { return at.merged(i, 0); };
  return at.parted(at.again(tabulate(at.x.size(), merged)), 0);
}

void check_circuit(const Application& at) {
  const std::vector<std::uint32_t>& widths = at.attribute<Layered>().circuit->widths();
  expect(at.x.size() == widths.size(), "an operand for each of the circuit's widths");
  for (std::size_t i = 0; i < widths.size(); ++i) {
    expect(at.x[i].shape.rank() == 2 &&
               same_type(at.x[i], {DType::f32, {at.x[0].shape[0], widths[i]}}),
           "f32 matrices of one height, and of the circuit's widths");
  }
}

}  // namespace

constexpr Primitive kCircuit{
    .name = "circuit",
    .family = Family::circuit,
    .takes = {kAnyArity, kAnyDType, kKind<Layered>},
    .check = check_circuit,
    .forms = circuit_forms,
    .jvp = circuit_jvp,
    .transpose = circuit_transpose,
    .vmap = circuit_vmap,
    .sharding = rows_sharding,
};

Layered attribute_of(const CompiledCircuit::Ref& circuit) {
  const CircuitStatistics size = circuit->statistics();
  return {circuit, fmt::format("{} operations in {} layers, {}", size.operations, size.layers,
                               circuit->digest())};
}

Tensor run(const CompiledCircuit::Ref& circuit, std::span<const Tensor> operands) {
  return bind_all(kCircuit, attribute_of(circuit), operands).front();
}

}  // namespace topos::detail::circuit
