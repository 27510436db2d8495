#include <algorithm>
#include <list>
#include <mutex>
#include <set>

#include "core/program/trace.hpp"
#include "core/runtime/backend.hpp"
#include "core/tensor/fail.hpp"
#include "core/tensor/float_mode.hpp"
#include "core/tensor/locks.hpp"
#include "core/tensor/map_to_vector.hpp"
#include "core/tensor/state.hpp"
#include "io/formats/file.hpp"
#include "io/models/definition.hpp"
#include "topos/detail/transform_calls.hpp"

namespace topos::io {

namespace {

/// True if `tensor` fits `port`. Adds to `lengths` the dynamic dimensions that it is first to fix.
bool fits(const Port& port, const Tensor& tensor, Lengths& lengths) {
  if (tensor.dtype() != port.dtype) return false;
  if (!port.has_rank()) return true;
  if (tensor.rank() != std::ssize(port.shape)) return false;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t found = tensor.shape()[axis];
    const auto* const name = std::get_if<std::string>(&port.shape[axis]);
    const std::int64_t expected = name != nullptr ? lengths.emplace(*name, found).first->second
                                                  : std::get<std::int64_t>(port.shape[axis]);
    if (found != expected) return false;
  }
  return true;
}

void check_inputs(const std::vector<Port>& ports, const NamedTensors& inputs) {
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(ports, name, &Port::name) != ports.end()) continue;
    detail::fail("model: there is no input {}; expected {}", excerpt(name),
                 fmt::join(detail::map_to_vector(ports, to_string), ", "));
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
}

Shape shape_at(const Port& port, const Lengths& lengths) {
  if (!port.has_rank()) {
    detail::fail("model: the input {} has no declared shape, so it cannot be generated; give it",
                 excerpt(port.name));
  }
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
  const auto axes = detail::map_to_vector(port.shape, [](const Dimension& dimension) {
    return std::visit([](const auto& value) { return fmt::to_string(value); }, dimension);
  });
  return fmt::format("{}: {}[{}]", port.name, port.dtype, fmt::join(axes, ", "));
}

struct Model::Shared {
  using ModelSite = Site<decltype(ModelDefinition::function)>;
  static constexpr std::size_t kMostSites = 16;

  /// The site for the values that `inputs` give the shape inputs. Most models have none of those,
  /// and so one site.
  ModelSite site_for(const NamedTensors& inputs) const {
    check_inputs(definition.inputs, inputs);
    NamedTensors fixed;
    std::string key;
    for (const std::string& name : definition.shape_inputs) {
      const Tensor& given = inputs.at(name);
      if (detail::is_traced(given)) {
        detail::fail("model: the input {} decides a shape, so it cannot be traced; capture it",
                     excerpt(name));
      }
      fixed[name] = detail::host_tensor(given.dtype(), given.shape(), detail::host_buffer(given));
      key += digest({fixed[name]});
    }

    const detail::Lock lock(mutex);
    const auto known = std::ranges::find(sites, key, &decltype(sites)::value_type::first);
    if (known != sites.end()) {
      sites.splice(sites.begin(), sites, known);
      return known->second;
    }
    const auto specialised = [function = definition.function, fixed](NamedTensors arguments) {
      for (const auto& [name, tensor] : fixed) arguments[name] = tensor;
      const detail::IeeeMode mode;
      return function(arguments);
    };
    if (sites.size() == kMostSites) sites.pop_back();
    auto cache = detail::make_site_cache(options, detail::Captures::functions);
    return sites
        .emplace_front(key, detail::Sites::make<decltype(ModelDefinition::function)>(
                                specialised, std::move(cache)))
        .second;
  }

  ModelDefinition definition;
  JitOptions options;
  mutable std::mutex mutex;
  /// The most recently used comes first.
  mutable std::list<std::pair<std::string, ModelSite>> sites;
};

Model::Model(ModelDefinition definition, const ModelOptions& options)
    : shared_(new Shared{std::move(definition), {.numerics = options.numerics}}),
      device_(options.device) {}

const ModelDefinition& ModelAccess::definition(const Model& model) {
  return model.shared_->definition;
}

const std::vector<Port>& Model::inputs() const { return shared_->definition.inputs; }

const std::vector<Port>& Model::outputs() const { return shared_->definition.outputs; }

std::vector<std::string> Model::dynamic_dimensions() const {
  std::set<std::string> names;
  for (const Port& port : inputs()) {
    if (!port.has_rank()) continue;
    for (const Dimension& dimension : port.shape) {
      if (const auto* const name = std::get_if<std::string>(&dimension)) names.insert(*name);
    }
  }
  return {names.begin(), names.end()};
}

Lengths Model::default_lengths() const {
  const std::optional<NetworkSource>& source = shared_->definition.source;
  Lengths lengths;
  for (const std::string& name : dynamic_dimensions()) lengths[name] = source ? source->batch : 1;
  return lengths;
}

const std::map<std::string, Model::Weight>& Model::weights() const {
  return shared_->definition.weights;
}

const SparseNetwork* Model::network() const {
  const std::optional<NetworkSource>& source = shared_->definition.source;
  return source ? &source->network : nullptr;
}

Model Model::to(DeviceId device) const {
  detail::backend_of(device);  // An absent device is an error now, as it is for a tensor.
  Model placed = *this;
  placed.device_ = device;
  return placed;
}

NamedTensors Model::prepared(const NamedTensors& inputs) const {
  NamedTensors placed = inputs;
  for (auto& [name, tensor] : placed) {
    // A traced input runs wherever the enclosing program does.
    if (device_ && !detail::is_traced(tensor)) tensor = tensor.to(*device_);
  }
  return placed;
}

NamedTensors Model::operator()(const NamedTensors& inputs) const {
  const Shared::ModelSite site = shared_->site_for(inputs);
  // A call that donated them would wait for a card's checks, with no state to save.
  const NamedTensors placed = prepared(inputs);
  return site(placed);
}

std::map<std::string, Shape> Model::output_shapes(const NamedTensors& inputs) const {
  detail::Trace discarded;  // So that the call is recorded rather than run.
  std::map<std::string, Shape> shapes;
  for (const auto& [name, result] : shared_->site_for(inputs)(inputs))
    shapes[name] = result.shape();
  return shapes;
}

ProgramListing Model::program(const NamedTensors& inputs) const {
  return shared_->site_for(inputs).program(prepared(inputs));
}

PlanSummary Model::plan(const NamedTensors& inputs) const {
  return shared_->site_for(inputs).plan(prepared(inputs));
}

void Model::warm(const Lengths& lengths) const {
  for (const auto& [name, result] : (*this)(generate_inputs(lengths))) {
    for (const Tensor& part : parts(result)) synchronize(part.placement().device());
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
  const detail::IeeeMode mode;
  NamedTensors generated;
  for (const Port& port : inputs()) {
    generated[port.name] = shared_->definition.generate(port, shape_at(port, lengths), seed);
  }
  return generated;
}

}  // namespace topos::io
