// The circuit's own operations. The constructs that are made from them are in recipes.cpp.

#include "core/circuit/builder.hpp"
#include "core/circuit/runnable.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/map_to_vector.hpp"

namespace topos {

using detail::circuit::Builder;

Circuit::Circuit() : builder_(std::make_unique<Builder>()) {}
Circuit::Circuit(Circuit&&) noexcept = default;
Circuit& Circuit::operator=(Circuit&&) noexcept = default;
Circuit::~Circuit() = default;

Builder& Circuit::builder() const {
  if (!builder_) detail::fail("circuit: it has been moved from");
  return *builder_;
}

Wire Circuit::source(WireRange declared) {
  return Builder::Call(builder(), "source")->source(declared);
}

Wire Circuit::affine(const LinearForm& form, Rounding rounding) {
  return Builder::Call(builder(), "affine")->affine(form, rounding);
}

Wire Circuit::reglu(const LinearForm& left, const LinearForm& gate, Rounding rounding) {
  return Builder::Call(builder(), "reglu")->reglu(left, gate, rounding);
}

Wire Circuit::boolean(const LinearForm& score, StepSlope slope) {
  return Builder::Call(builder(), "boolean")->boolean(score, detail::circuit::slope_of(slope));
}

Wire Circuit::read(const std::vector<Wire>& table, const LinearForm& index, ReadOptions options) {
  return Builder::Call(builder(), "read")->read(table, index, options);
}

void Circuit::declare_one_hot(const std::vector<Wire>& members, OneHot kind) {
  Builder::Call(builder(), "declare_one_hot")->promise(members, kind);
}

WireRange Circuit::range(Wire wire) const {
  return detail::circuit::range_of(builder().bounds(wire));
}

std::vector<float> Circuit::evaluate(const std::vector<Wire>& wires,
                                     const std::vector<float>& sources) const {
  const Builder& built = builder();
  if (sources.size() != built.sources().size()) {
    detail::fail("evaluate: the record has {} values, but the circuit has {} sources",
                 sources.size(), built.sources().size());
  }
  const std::vector<float> values = detail::circuit::evaluate(built.netlist(), sources);
  return detail::map_to_vector(wires, [&](Wire wire) { return values[built.id(wire)]; });
}

LayerProgram Circuit::compile(const std::vector<Wire>& roots, CircuitOptions options) const {
  return detail::circuit::Runnable::make(builder(), roots, options);
}

}  // namespace topos
