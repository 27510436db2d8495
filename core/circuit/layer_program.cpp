#include <algorithm>
#include <numeric>

#include "core/circuit/builder.hpp"
#include "core/circuit/group_check.hpp"
#include "core/circuit/primitive.hpp"
#include "core/circuit/runnable.hpp"
#include "core/ops/support.hpp"

namespace topos {
namespace detail::circuit {

WireRange range_of(const Bounds& bounds) {
  const IeeeMode mode;
  // Stored, so that the widening cannot wait until the caller's mode is back.
  const volatile double min = bounds.min, max = bounds.max, grid = bounds.grid;
  return {min, max, grid};
}

LayerProgram Runnable::make(const Builder& builder, const std::vector<Wire>& roots,
                            const CircuitOptions& options) {
  const IeeeMode mode;
  const std::vector widths{static_cast<std::uint32_t>(builder.sources().size())};
  Runnable made{.circuit = std::make_shared<const CompiledCircuit>(
                    prune(builder.netlist(), builder.ids(roots)), widths, options),
                .serial = builder.serial()};
  if (options.check_sources) {
    made.check.emplace(builder.sources());
    made.faults = group_faults(builder, made.circuit->plain().origins);
  }
  return LayerProgram(std::make_shared<const Runnable>(std::move(made)));
}

const Runnable& Runnable::of(const LayerProgram& program) {
  if (!program.state_) fail("circuit: the layer program has been moved from");
  return *program.state_;
}

Tensor Runnable::run(const CompiledCircuit::Ref& compiled, const Tensor& sources) const {
  const Layers& layers = compiled->layers();
  const Shape& shape = sources.shape();
  if (sources.dtype() != DType::f32 || shape.rank() == 0 || shape[-1] != layers.sources) {
    fail("circuit: the records are {}; expected f32[records, {}], with a column for each source",
         form_of(sources), layers.sources);
  }
  const int last = shape.rank() - 1;
  return as_one_operation([&] {
    if (check) (*check)(sources);
    const Tensor rows = reshape(sources, {AroundAxis(shape, last).outer, shape[last]});
    if (faults) {
      require(circuit::run(faults, std::array{detach(rows)}) == 0,
              "a circuit's declare_one_hot must hold for each record and group");
    }
    return reshape(circuit::run(compiled, {&rows, 1}),
                   with_axis(shape, last, {std::ssize(layers.roots)}));
  });
}

Wire Runnable::wire_of(WireId live) const {
  Wire wire;
  wire.circuit_ = serial;
  wire.index_ = circuit->plain().origins[live];
  return wire;
}

WireId Runnable::find(Wire wire) const {
  const std::vector<WireId>& origins = circuit->plain().origins;
  const auto found = std::ranges::lower_bound(origins, wire.index_);
  if (wire.circuit_ != serial || found == origins.end() || *found != wire.index_)
    fail("range: wire {} is none of those that this program's roots need", wire.index_);
  return found - origins.begin();
}

}  // namespace detail::circuit

using detail::circuit::Runnable;

Tensor LayerProgram::operator()(const Tensor& sources) const {
  const Runnable& self = Runnable::of(*this);
  return self.run(self.circuit, sources);
}

CircuitStatistics LayerProgram::statistics() const {
  return Runnable::of(*this).circuit->statistics();
}

WireRange LayerProgram::range(Wire wire) const {
  const Runnable& self = Runnable::of(*this);
  return range_of(self.circuit->plain().netlist.bounds[self.find(wire)]);
}

std::optional<WireMismatch> LayerProgram::validate(const Tensor& sources) const {
  using namespace detail::circuit;
  const Runnable& self = Runnable::of(*this);
  const CompiledCircuit& circuit = *self.circuit;

  // The same program, with every value that outlives the lowering of gathers as a root.
  Pruned exposed = circuit.plain();
  exposed.roots = circuit.lowered().origins;
  if (&circuit.lowered() == &circuit.plain())
    std::iota(exposed.roots.begin(), exposed.roots.end(), WireId{0});
  const std::vector<WireId> live = exposed.roots;
  const auto all = std::make_shared<const CompiledCircuit>(std::move(exposed), circuit.widths(),
                                                           circuit.options());
  const std::vector<float> found = self.run(all, sources).to_vector<float>();
  const std::vector<float> records = sources.to_vector<float>();

  const detail::IeeeMode mode;
  const std::size_t width = circuit.layers().sources;
  for (std::size_t record = 0; record * live.size() < found.size(); ++record) {
    const std::vector<float> expected =
        evaluate(circuit.plain().netlist, std::span(records).subspan(record * width, width));
    for (std::size_t i = 0; i < live.size(); ++i) {
      const float ours = found[record * live.size() + i];
      const float theirs = expected[live[i]];
      if (ours == theirs || (std::isnan(ours) && std::isnan(theirs))) continue;
      return WireMismatch{self.wire_of(live[i]), static_cast<std::int64_t>(record), ours, theirs};
    }
  }
  return std::nullopt;
}

}  // namespace topos
