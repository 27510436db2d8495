#include <algorithm>
#include <set>

#include "core/tensor/fail.hpp"
#include "io/formats/file.hpp"
#include "io/models/definition.hpp"

namespace topos::io {

namespace {

/// True if `tensor` fits `port`. Adds to `lengths` the dynamic dimensions that it is first to fix.
bool fits(const Port& port, const Tensor& tensor, Lengths& lengths) {
  if (tensor.dtype() != port.dtype || tensor.rank() != std::ssize(port.shape)) return false;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t found = tensor.shape()[axis];
    const auto* const name = std::get_if<std::string>(&port.shape[axis]);
    const std::int64_t expected = name != nullptr ? lengths.emplace(*name, found).first->second
                                                  : std::get<std::int64_t>(port.shape[axis]);
    if (found != expected) return false;
  }
  return true;
}

/// Checks `inputs`, and returns the lengths that they give the dynamic dimensions.
Lengths match_inputs(const std::vector<Port>& ports, const NamedTensors& inputs) {
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(ports, name, &Port::name) != ports.end()) continue;
    std::vector<std::string> expected(ports.size());
    std::ranges::transform(ports, expected.begin(), to_string);
    detail::fail("model: there is no input {}; expected {}", excerpt(name),
                 fmt::join(expected, ", "));
  }
  Lengths lengths;
  for (const Port& port : ports) {
    const auto input = inputs.find(port.name);
    if (input == inputs.end()) detail::fail("model: the input {} is missing", to_string(port));
    const Tensor& tensor = input->second;
    if (!fits(port, tensor, lengths)) {
      detail::fail("model: expected the input {}, found {}{}", to_string(port), tensor.dtype(),
                   tensor.shape());
    }
  }
  return lengths;
}

Shape shape_at(const Port& port, const Lengths& lengths) {
  std::vector<std::int64_t> shape;
  for (const Dimension& dimension : port.shape) {
    const auto* const name = std::get_if<std::string>(&dimension);
    if (name != nullptr && !lengths.contains(*name)) {
      detail::fail("model: the dynamic dimension {} has no length", excerpt(*name));
    }
    shape.push_back(name != nullptr ? lengths.at(*name) : std::get<std::int64_t>(dimension));
  }
  return shape;
}

}  // namespace

std::string to_string(const Port& port) {
  std::vector<std::string> axes(port.shape.size());
  std::ranges::transform(port.shape, axes.begin(), [](const Dimension& dimension) {
    return std::visit([](const auto& value) { return fmt::to_string(value); }, dimension);
  });
  return fmt::format("{}: {}[{}]", port.name, port.dtype, fmt::join(axes, ", "));
}

struct Model::Shared {
  ModelDefinition definition;
  Site<decltype(ModelDefinition::function)> site;
};

Model::Model(ModelDefinition definition, const ModelOptions& options) : device_(options.device) {
  auto site = jit(definition.function, {.numerics = options.numerics});
  shared_ = std::make_shared<const Shared>(Shared{std::move(definition), std::move(site)});
}

const std::vector<Port>& Model::inputs() const { return shared_->definition.inputs; }

const std::vector<Port>& Model::outputs() const { return shared_->definition.outputs; }

std::vector<std::string> Model::dynamic_dimensions() const {
  std::set<std::string> names;
  for (const Port& port : inputs()) {
    for (const Dimension& dimension : port.shape) {
      if (const auto* const name = std::get_if<std::string>(&dimension)) names.insert(*name);
    }
  }
  return {names.begin(), names.end()};
}

const std::map<std::string, Model::Weight>& Model::weights() const {
  return shared_->definition.weights;
}

const SparseNetwork* Model::network() const {
  const std::optional<SparseNetwork>& network = shared_->definition.network;
  return network ? &*network : nullptr;
}

Model Model::to(DeviceId device) const {
  synchronize(device);  // An absent device is an error now, as it is for a tensor.
  Model placed = *this;
  placed.device_ = device;
  return placed;
}

NamedTensors Model::prepared(const NamedTensors& inputs) const {
  match_inputs(this->inputs(), inputs);
  NamedTensors placed = inputs;
  for (auto& [name, tensor] : placed) {
    // A traced input runs wherever the enclosing program does.
    const bool traced = tensor.representation().kind() == Representation::Kind::lazy_expression;
    if (device_ && !traced) tensor = tensor.to(*device_);
  }
  return placed;
}

NamedTensors Model::operator()(const NamedTensors& inputs) const {
  return shared_->site(prepared(inputs));
}

std::map<std::string, Shape> Model::output_shapes(const NamedTensors& inputs) const {
  const Lengths lengths = match_inputs(this->inputs(), inputs);
  std::map<std::string, Shape> shapes;
  for (const Port& port : outputs()) shapes[port.name] = shape_at(port, lengths);
  return shapes;
}

ProgramListing Model::program(const NamedTensors& inputs) const {
  return shared_->site.program(prepared(inputs));
}

PlanSummary Model::plan(const NamedTensors& inputs) const {
  return shared_->site.plan(prepared(inputs));
}

void Model::warm(const Lengths& lengths) const {
  for (const auto& [name, result] : (*this)(generate_inputs(lengths))) {
    synchronize(result.placement().device());
  }
}

NamedTensors Model::generate_inputs(const Lengths& lengths, std::uint64_t seed) const {
  const std::vector<std::string> known = dynamic_dimensions();
  for (const auto& [name, length] : lengths) {
    if (std::ranges::find(known, name) == known.end()) {
      detail::fail("model: there is no dynamic dimension {}; expected {}", excerpt(name),
                   fmt::join(known, ", "));
    }
  }
  NamedTensors generated;
  for (const Port& port : inputs()) {
    generated[port.name] = shared_->definition.generate(port, shape_at(port, lengths), seed);
  }
  return generated;
}

}  // namespace topos::io
